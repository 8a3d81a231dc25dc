// build.link = "shared"
#include "limits.h"
