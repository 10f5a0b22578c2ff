// Evaluates a Plan's size program.
#include "replay.h"

#include <math.h>

enum {  // ir/plans/plan.py
  LITERAL, RANK, SIZE, ELEMENT, ADD, MUL, DIV, MOD, MIN, MAX, NEGATIVE, GUARD,
  TO_FLOAT, FLOOR, NARROW, WIDEN, ROUND_TO_HALF, SQRT,
  FLOAT_ADD, FLOAT_MUL, FLOAT_DIV, FLOAT_MIN, FLOAT_MAX, FLOAT_LESS, FLOAT_AT_MOST
};

int32_t replay_element(Stream *stream, const HostTensor *tensor, int64_t position, int64_t *element) {
  int64_t count = 1;
  for (size_t axis = 0; axis < tensor->rank; ++axis) count *= tensor->shape[axis];
  if (position >= count) return *element = 0;
  uint64_t bits = 0;  // Its low bytes come first on every supported processor.
  const int32_t error = transfer_copy(stream->queue.handle, &bits, (const char *)tensor->data + position * tensor->element_bytes, tensor->element_bytes);
  const int spare = 64 - 8 * tensor->element_bytes;
  *element = tensor->is_signed ? (int64_t)(bits << spare) >> spare : (int64_t)bits;
  return error;
}

// Overflow saturates, so an absurd size fails its guard instead of wrapping around to a small one.
static int64_t arithmetic(int64_t op, int64_t a, int64_t b) {
  int64_t result;
  switch (op) {
    case ADD: return __builtin_add_overflow(a, b, &result) ? (a < 0 ? INT64_MIN : INT64_MAX) : result;
    case MUL: return __builtin_mul_overflow(a, b, &result) ? ((a < 0) != (b < 0) ? INT64_MIN : INT64_MAX) : result;
    case DIV: return b <= 0 ? 0 : a / b - (a % b < 0);
    case MOD: return b <= 0 ? 0 : a % b + (a % b < 0 ? b : 0);
    case MIN: return a < b ? a : b;
    case MAX: return a > b ? a : b;
    default: return a < 0;
  }
}

typedef union { int64_t bits; double number; } Double;
typedef union { int32_t bits; float number; } Single;

static double round_to_half(double x) {
  const int spacing = fabs(x) < 0x1p-14 || !isfinite(x) ? -24 : ilogb(x) - 10;
  const double rounded = ldexp(rint(ldexp(x, -spacing)), spacing);
  return fabs(rounded) > 65504 ? x * INFINITY : rounded;
}

// As ir/host/float_bits.py.
static int64_t on_floats(int64_t op, int64_t a, int64_t b) {
  const double x = (Double){a}.number, y = (Double){b}.number;
  Double result;
  switch (op) {
    case FLOOR: return fabs(x) < 0x1p63 ? (int64_t)floor(x) : INT64_MIN;
    case NARROW: return (Single){.number = x}.bits;
    case FLOAT_LESS: return x < y;
    case FLOAT_AT_MOST: return x <= y;
    case FLOAT_MIN: return x < y || x != x ? a : b;
    case FLOAT_MAX: return x > y || x != x ? a : b;
    case TO_FLOAT: result.number = a; break;
    case WIDEN: result.number = (Single){a}.number; break;
    case ROUND_TO_HALF: result.number = round_to_half(x); break;
    case SQRT: result.number = sqrt(x); break;
    case FLOAT_ADD: result.number = x + y; break;
    case FLOAT_MUL: result.number = x * y; break;
    default: result.number = x / y;
  }
  return result.bits;
}

int replay_evaluate(Stream *stream, const Instruction *program, int32_t length, const HostTensor *inputs, int64_t *registers) {
  for (int32_t i = 0, error; i < length; ++i) {
    const int64_t a = program[i].a, b = program[i].b;
    switch (program[i].op) {
      case LITERAL: registers[i] = a; break;
      case RANK: registers[i] = inputs[a].rank; break;
      case SIZE: registers[i] = (size_t)b < inputs[a].rank ? inputs[a].shape[b] : 0; break;
      case ELEMENT: if ((error = replay_element(stream, &inputs[a], b, &registers[i]))) return error; break;
      case GUARD: if (!registers[a]) return 0; break;
      default: registers[i] = (program[i].op < GUARD ? arithmetic : on_floats)(program[i].op, registers[a], registers[b]);
    }
  }
  return 1;
}
