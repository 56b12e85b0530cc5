// A trading engine's use of a compiled pipeline. It prints each row: time, status, score, side and the features.
//
//   pretick build examples/binance/pipeline.json --emit c -o build/alpha
//   make -C build/alpha -f alpha.mk
//   c++ -std=c++17 -Ibuild/alpha examples/engine.cpp build/alpha/libalpha_pipeline.a -o build/engine
//
//   build/engine EVENTS [STATE]   plays a file of events. It goes on from the snapshot STATE, and leaves its own there.
//   build/engine                  reads its own best levels, in lines of: time bid bidSize ask askSize
#include <cctype>
#include <cinttypes>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "alpha_pipeline.h"

static void check(int32_t status) {
  if (status != 0) throw std::runtime_error(alpha_message(status));
}

static void take_rows(alpha_pipeline *pipeline) {
  const alpha_signal *signal = alpha_pipeline_signal(pipeline);
  const double *features = alpha_pipeline_features(pipeline);
  for (int32_t status; (status = alpha_pipeline_next(pipeline)) != ALPHA_NO_ROW;) {
    check(status);
    // An engine sends its order here, if signal->side is not 0.
    std::printf("%" PRId64 " %s %.17g %" PRId64, signal->time, alpha_status_name(signal->status), signal->score, signal->side);
    for (int i = 0; i < ALPHA_FEATURES; i++) std::printf(" %.17g", features[i]);
    std::printf("\n");
  }
}

static void play_events(alpha_pipeline *pipeline, const char *path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error(std::string("cannot read ") + path);
  alpha_event events[256];
  while (file.read(reinterpret_cast<char *>(events), sizeof events).gcount() > 0) {
    if (file.gcount() % sizeof(alpha_event) != 0) throw std::runtime_error("the last event is cut short");
    check(alpha_pipeline_give(pipeline, events, file.gcount() / sizeof(alpha_event)));
    take_rows(pipeline);
  }
}

/** Whether more than white space waits to be read. An engine asks its socket or its queue. */
static bool input_waits() {
  std::streambuf *input = std::cin.rdbuf();
  while (input->in_avail() > 0 && std::isspace(input->sgetc())) input->sbumpc();
  return input->in_avail() > 0;
}

/** The next message waits for one slice at most. */
static void prepare_while_idle(alpha_pipeline *pipeline) {
  while (!input_waits()) {
    int32_t status = alpha_pipeline_prepare_step(pipeline);
    if (status != ALPHA_MORE_TO_PREPARE) return check(status);
  }
}

static void play_levels(alpha_pipeline *pipeline) {
  std::ios::sync_with_stdio(false);
  int64_t time;
  alpha_level bid, ask;
  while (std::cin >> time >> bid.price >> bid.size >> ask.price >> ask.size) {
    check(alpha_pipeline_give_levels(pipeline, 0, time, &bid, 1, &ask, 1));
    take_rows(pipeline);
    prepare_while_idle(pipeline);
  }
  if (!std::cin.eof()) throw std::runtime_error("a line must be: time bid bidSize ask askSize");
}

static void restore(alpha_pipeline *pipeline, const std::string &path) {
  if (!std::filesystem::exists(path)) return;
  std::vector<char> bytes(std::filesystem::file_size(path));
  std::ifstream(path, std::ios::binary).read(bytes.data(), bytes.size());
  check(alpha_pipeline_restore(pipeline, bytes.data(), bytes.size()));
}

static void save(alpha_pipeline *pipeline, const std::string &path) {
  std::vector<char> bytes(alpha_pipeline_max_snapshot());
  size_t size = alpha_pipeline_snapshot(pipeline, bytes.data(), bytes.size());
  if (!std::ofstream(path + ".part", std::ios::binary).write(bytes.data(), size).flush())
    throw std::runtime_error("cannot write " + path);
  std::filesystem::rename(path + ".part", path);
}

int main(int count, char **args) try {
  std::unique_ptr<alpha_pipeline, decltype(&alpha_pipeline_free)> pipeline(alpha_pipeline_new(), alpha_pipeline_free);
  if (!pipeline) throw std::runtime_error(alpha_supported() ? "out of memory" : "the library is for another CPU");
  if (count > 2) restore(pipeline.get(), args[2]);
  if (count > 1) play_events(pipeline.get(), args[1]);
  else play_levels(pipeline.get());
  if (count > 2) save(pipeline.get(), args[2]);
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
