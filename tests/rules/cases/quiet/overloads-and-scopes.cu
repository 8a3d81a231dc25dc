// matrix.macros.EXTRA = [false, true]

struct S { int f() { return 0; } int f() const { return 1; } };
namespace a { int f(int) { return 0; } }
int f(long) { return 0; }
#ifdef EXTRA
int f(int) { return 0; }
template <class T> int f(T) { return 0; }
template <> int f<char>(char) { return 0; }
#endif
