// LayerNorm, in place.

enum { PARTIAL_SUMS = 4 }; // so that an addition need not wait for the one before it

// The mean of x - center, or of its square.
INLINE float moment(const float *x, size_t width, float center, const bool squared) {
    Floats sums[PARTIAL_SUMS] = {0};
    size_t column = 0;
    for (; column + PARTIAL_SUMS * LANES <= width; column += PARTIAL_SUMS * LANES) {
        UNROLL
        for (int i = 0; i < PARTIAL_SUMS; i++) {
            Floats deviation = load(x + column + i * LANES) - center;
            sums[i] = squared ? mul_add(deviation, deviation, sums[i]) : sums[i] + deviation;
        }
    }
    float sum = sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (; column < width; column++)
        sum += (x[column] - center) * (squared ? x[column] - center : 1);
    return sum / (float)width;
}

static void normalize(const Norm *norm, Rows rows, Range range) {
    const size_t width = norm->width;
    const float *weight = norm->weight, *bias = norm->bias;
    for (size_t row = range.begin; row < range.end; row++) {
        float *x = row_at(rows, row);
        const float mean = moment(x, width, 0, false);
        const float scale = 1 / sqrtf(moment(x, width, mean, true) + norm->epsilon);
        for (size_t i = 0; i < width; i += LANES) {
            Floats standard = (load_within(x, i, width) - mean) * scale;
            Floats y =
                mul_add(standard, load_within(weight, i, width), load_within(bias, i, width));
            store_within(x, i, width, y);
        }
    }
}
