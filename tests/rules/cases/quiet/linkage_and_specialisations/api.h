extern "C" int width();
template <class T> T half_of(T x) { return x / 2; }
template <> inline int half_of<int>(int x) { return x >> 1; }
template <class T> struct Limits { static T most(); };
template <class T> T Limits<T>::most() { return 1; }
template <> struct Limits<int> { static int most() { return 7; } };
