#pragma once

// Stands for a header that only host code can use, such as <iostream> or <vector>, and declares none of its names.

#include <kjit/std/base.h>
