extern "C" __global__ void Store(unsigned* word, unsigned value) { *word = value; }
