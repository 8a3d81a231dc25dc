// matrix.macros.EXTRA = [false, true]
// build.link = "shared"

#include "h.h"
