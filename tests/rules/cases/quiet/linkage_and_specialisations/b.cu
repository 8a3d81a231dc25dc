#include "api.h"
int width() { return 4; }
