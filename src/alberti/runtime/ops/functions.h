// The exponential and the activations, as minimax polynomials.

#define COUNT(array) (int)(sizeof(array) / sizeof *(array))

// Horner's rule. The term of the highest power comes first.
INLINE Floats polynomial(const float *terms, const int count, Floats x) {
    Floats y = splat(terms[0]);
    UNROLL
    for (int i = 1; i < count; i++)
        y = mul_add(y, x, splat(terms[i]));
    return y;
}

// 2^x for x <= 0, within 3e-7 of its value. It stops at 2^-64, so that no subnormal number, which
// some processors take a hundred cycles over, comes of it.
INLINE Floats power_of_two(Floats x) {
    static const float terms[] = {1.321872590e-3f, 9.671789291e-3f, 5.550893963e-2f,
                                  2.402223660e-1f, 6.931468546e-1f, 1};
    // Adding this rounds x, and leaves the whole number, with the exponent's bias, in the low bits.
    const float rounder = 0x1.8p23f + 127;
    x = maximum(x, splat(-64));
    Floats rounded = x + rounder;
    Floats whole_power = (Floats)((Bits)rounded << 23);
    return polynomial(terms, COUNT(terms), x - (rounded - rounder)) * whole_power;
}

// GELU is max(x, 0) - |x| tail(|x|), where tail(t) is the chance that a normal variable exceeds t.
// The tail's eighth root is nearly a straight line, so few `terms` fit it.
INLINE Floats gelu(const float *terms, const int count, Floats x) {
    Floats magnitude = minimum(absolute(x), splat(5.5f));
    Floats tail = polynomial(terms, count, magnitude);
    UNROLL
    for (int i = 0; i < 3; i++)
        tail *= tail;
    return mul_add(-magnitude, tail, maximum(splat(0), x));
}

INLINE Floats activate(Activation activation, Floats x) {
    // These give either form of GELU within 2e-6.
    static const float with_erf[] = {-1.911398444e-4f, 1.941347001e-3f,  -1.113595781e-3f,
                                     -3.171382525e-2f, -9.149591481e-2f, 9.170045121e-1f};
    static const float with_tanh[] = {3.716867612e-5f,  -4.696359374e-4f, 2.450639208e-3f,
                                      -1.395775751e-3f, -3.158745130e-2f, -9.151322981e-2f,
                                      9.170052871e-1f};
    if (activation == IDENTITY)
        return x;
    if (activation == RELU)
        return maximum(splat(0), x);
    if (activation == GELU)
        return gelu(with_erf, COUNT(with_erf), x);
    return gelu(with_tanh, COUNT(with_tanh), x);
}
