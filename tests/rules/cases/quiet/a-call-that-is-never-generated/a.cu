// matrix.macros.EXTRA = [false, true]
// build.link = "shared"

void far();
inline void idle() { far(); }
using T = decltype(far());
