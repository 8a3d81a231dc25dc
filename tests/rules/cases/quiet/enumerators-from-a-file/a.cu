// matrix.macros.EXTRA = [false, true]

enum Colour {
#include "list.h"
};
#ifdef EXTRA
namespace n { int red; }
#endif
int x = red;
