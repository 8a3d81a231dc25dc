#ifdef EXTRA
#include "h.h"
#endif
