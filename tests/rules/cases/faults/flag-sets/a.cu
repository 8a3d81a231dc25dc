// matrix.flags.library."1.0" = ["-Iold"]
// matrix.flags.library."2.0" = ["-Inew"]
// compiler says: added

#include <lib.h>
void f() { added(); } // expect: undeclared when library == 1.0
