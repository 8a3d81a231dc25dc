// build.link = "shared"
#include "api.h"
int area() { return width() * Limits<int>::most() * half_of(2); }
