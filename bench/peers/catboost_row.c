// Times CatBoost's evaluator on rows that change with every call. catboost_row.py builds it, and finds the addresses.
#include <stddef.h>
#include <string.h>
#include <time.h>

// CatBoost's arrays and strings, which it passes by value.
typedef struct {
  const void *data;
  size_t size;
} Span;

// It is returned through memory, as any C++ object with a destructor is, and the padding has C do the same.
typedef struct {
  void *object, *count, *padding;
} SharedPointer;

typedef SharedPointer GetCurrentEvaluator(void *model);
typedef void CalcFlatSingle(void *evaluator, Span row, size_t firstTree, size_t endTree, Span result, void *layout);
typedef unsigned CalcCatFeatureHash(Span text);

static long long nanos(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

unsigned hash_of(CalcCatFeatureHash *hash, const char *text) { return hash((Span){text, strlen(text)}); }

// One pass over the rows. Each gets its answer, and its time in microseconds.
void time_rows(GetCurrentEvaluator *get, CalcFlatSingle *calc, void *model, size_t trees, const float *rows,
               size_t count, size_t width, double *answers, double *times) {
  void *evaluator = get(model).object;
  float row[width];
  for (size_t i = 0; i < count; i++) {
    memcpy(row, rows + i * width, sizeof row);
    long long start = nanos();
    calc(evaluator, (Span){row, width}, 0, trees, (Span){answers + i, 1}, NULL);
    times[i] = (nanos() - start) / 1e3;
  }
}
