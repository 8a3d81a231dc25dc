// build.link = "shared"
#include "scale.h"
