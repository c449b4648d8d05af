"""Reports how many of a library's device headers kjit can parse."""
