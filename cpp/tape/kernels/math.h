// Elementary functions of a vector, good to a few units in the last place. NaN stays NaN.
#pragma once

#include "tape/kernels/vector.h"

namespace rlctl::tape {
namespace {

// ln 2 in two parts; the first has so few bits that its multiples are exact.
constexpr float kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;

RLCTL_INLINE Bits bits_of(Vector x) { return reinterpret_cast<Bits>(x); }
RLCTL_INLINE Vector from_bits(Bits x) { return reinterpret_cast<Vector>(x); }
RLCTL_INLINE Vector magnitude(Vector x) { return from_bits(bits_of(x) & 0x7fffffff); }

RLCTL_INLINE Vector with_sign_of(Vector sign, Vector x) {
  return from_bits(bits_of(x) | (bits_of(sign) & ~0x7fffffff));
}

// For |r| <= ln(2) / 2, where the Taylor series is short.
RLCTL_INLINE Vector small_expm1(Vector r) {
  Vector sum = r * (1.f / 5040) + 1.f / 720;
  sum = sum * r + 1.f / 120;
  sum = sum * r + 1.f / 24;
  sum = sum * r + 1.f / 6;
  sum = sum * r + 0.5f;
  return sum * r * r + r;
}

RLCTL_INLINE Vector exp(Vector x) {
  Vector bounded = x < 89.f ? x : splat(89.f);
  bounded = bounded > -104.f ? bounded : splat(-104.f);
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  const Vector rounder = splat(12582912.f), shifted = bounded * 1.44269504f + rounder;
  const Vector n = shifted - rounder;
  const Bits power = bits_of(shifted) - bits_of(rounder), half = power >> 1;
  const Vector fraction = small_expm1(bounded - n * kLn2High - n * kLn2Low) + 1.f;
  // 2^n in two factors, since it may not be a normal number itself.
  const Vector result =
      fraction * from_bits((half + 127) << 23) * from_bits((power - half + 127) << 23);
  return x == x ? result : x;
}

RLCTL_INLINE Vector expm1(Vector x) { return magnitude(x) < 0.34f ? small_expm1(x) : exp(x) - 1.f; }

RLCTL_INLINE Vector log(Vector x) {
  // x = m 2^e with m between sqrt(1/2) and sqrt(2), and log m = 2 atanh((m - 1) / (m + 1)).
  const Bits exponent = (bits_of(magnitude(x)) - 0x3f3504f3) >> 23;
  const Vector m = from_bits(bits_of(magnitude(x)) - exponent * (1 << 23));
  const Vector e = __builtin_convertvector(exponent, Vector);
  const Vector s = (m - 1.f) / (m + 1.f), z = s * s;
  const Vector series = (((z * (2.f / 9) + 2.f / 7) * z + 2.f / 5) * z + 2.f / 3) * z + 2.f;
  Vector result = e * kLn2High + (s * series + e * kLn2Low);
  result = x < kInfinity ? result : x;
  result = x == 0.f ? splat(-kInfinity) : result;
  return x < 0.f ? splat(__builtin_nanf("")) : result;
}

RLCTL_INLINE Vector log1p(Vector x) {
  // The quotient cancels the rounding of 1 + x.
  const Vector sum = x + 1.f;
  return ((sum == 1.f) | (sum == kInfinity)) ? x : log(sum) * (x / (sum - 1.f));
}

RLCTL_INLINE Vector tanh(Vector x) {
  const Vector t = expm1(-2.f * magnitude(x));
  return with_sign_of(x, magnitude(t / (t + 2.f)));
}

RLCTL_INLINE Vector sigmoid(Vector x) { return 1.f / (1.f + exp(-x)); }

// Abramowitz and Stegun 7.1.26: within 1.5e-7, in absolute terms.
RLCTL_INLINE Vector erf(Vector x) {
  const Vector t = 1.f / (1.f + 0.3275911f * magnitude(x));
  const Vector sum =
      (((1.061405429f * t - 1.453152027f) * t + 1.421413741f) * t - 0.284496736f) * t +
      0.254829592f;
  return with_sign_of(x, magnitude(1.f - sum * t * exp(-x * x)));
}

}  // namespace
}  // namespace rlctl::tape
