template <int N> void run() {}
template void run<4>();
#ifdef EXTRA
template void run<8>();
#endif
