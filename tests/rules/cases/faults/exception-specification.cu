// matrix.macros.EXTRA = [false, true]

void f();
#ifdef EXTRA
void f() noexcept {} // expect: conflicting-declaration when EXTRA
#endif
