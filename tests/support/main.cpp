// Catch2 3 brings its own main; version 2 generates it here.
#define CATCH_CONFIG_MAIN
#include "support/catch.hpp"
