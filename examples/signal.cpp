// Streams ticks from standard input through the example model, four numbers to a tick.
//
//   pretick build examples/signal.onnx --window ticks --emit c -o build/signal
//   make -C build/signal -f signal.mk
//   c++ -std=c++17 -Ibuild/signal examples/signal.cpp build/signal/libsignal_model.a -o build/trade
#include <cctype>
#include <cstdio>
#include <iostream>
#include <memory>

#include "signal_model.h"

static bool read_row(float *row) {
  for (int i = 0; i < SIGNAL_STREAM_INPUT_TICKS_SIZE; i++) std::cin >> row[i];
  return bool(std::cin);
}

/** Whether more than white space waits to be read. An engine asks its socket or its queue. */
static bool input_waits() {
  std::streambuf *input = std::cin.rdbuf();
  while (input->in_avail() > 0 && std::isspace(input->sgetc())) input->sbumpc();
  return input->in_avail() > 0;
}

int main() {
  std::ios::sync_with_stdio(false);
  std::unique_ptr<signal_stream, decltype(&signal_stream_free)> owner(signal_stream_new(), signal_stream_free);
  signal_stream *stream = owner.get();
  if (!stream) {
    std::cerr << (signal_supported() ? "out of memory\n" : "the model was built for another CPU\n");
    return 1;
  }
  float *row = signal_stream_input_ticks(stream);
  const float *odds = signal_stream_output_odds(stream);

  while (read_row(row)) {
    int32_t status = signal_stream_tick(stream);
    if (status == SIGNAL_READY) std::printf("%.9g %.9g %.9g\n", odds[0], odds[1], odds[2]);
    else if (status != SIGNAL_WARMING) std::cerr << signal_message(status) << '\n';
    // The next row waits for one slice at most.
    while (!input_waits() && signal_stream_prepare_step(stream) == SIGNAL_MORE_TO_PREPARE) continue;
  }
}
