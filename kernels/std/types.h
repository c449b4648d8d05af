#pragma once

// The short names of <sys/types.h>.

using ushort = unsigned short;
using uint = unsigned int;
using ulong = unsigned long;
using ssize_t = long;
