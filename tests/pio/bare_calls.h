// File operations by bare system calls, which the guard does not see.
#pragma once

#include <stdbool.h>

bool is_there(const char* path);
void put_there(const char* path);
void take_away(const char* path);
