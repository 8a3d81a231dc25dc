template <class T> inline T half_of(T x) { return x / 2; }
template <> int half_of<int>(int x) { return x >> 1; } // expect: duplicate-symbol
