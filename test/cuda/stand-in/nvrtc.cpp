// Stands in for NVRTC: its "cubin" is a shared library that g++ makes of the same source.
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <nvrtc.h>
#include <regex>
#include <sstream>
#include <string>

struct _nvrtcProgram { std::string source, image, log; };

static std::string contents(const std::string &path) {
  std::stringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

nvrtcResult nvrtcVersion(int *major, int *minor) { return *major = *minor = 0, NVRTC_SUCCESS; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *, int, const char *const *, const char *const *) {
  return *program = new _nvrtcProgram{source}, NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) { return delete *program, NVRTC_SUCCESS; }

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int, const char *const *options) {
  std::string folder = std::filesystem::temp_directory_path() / "pretick-stand-in-XXXXXX";
  if (!mkdtemp(folder.data())) return NVRTC_ERROR_INTERNAL_ERROR;
  // A fault, to show that the driver's random order exposes races: between two phases, a block waits only for itself.
  if (getenv("STAND_IN_LACKS_BARRIERS"))
    program->source = std::regex_replace(program->source, std::regex(R"(sync_grid\(\);(\s+ON_GRID))"), "__syncthreads();$1");
  std::ofstream(folder + "/model.cpp") << program->source << "extern \"C\" { VISIBLE int architecture = " << strchr(options[0], '_') + 1 << "; }\n";
  const char *extra = getenv("STAND_IN_FLAGS");
  std::string command = "cd '" + folder + "' && g++ -O1 -march=native -ffp-contract=off -fno-strict-aliasing -fvisibility=hidden -fPIC -shared " +
    (extra ? extra : "") + " -include '" DEVICE_HEADER "' model.cpp -o model.so 2> log";
  int status = system(command.c_str());
  program->image = contents(folder + "/model.so");
  program->log = contents(folder + "/log");
  std::filesystem::remove_all(folder);
  return status ? NVRTC_ERROR_COMPILATION : NVRTC_SUCCESS;
}

#define READER(name, text) \
  nvrtcResult nvrtcGet##name##Size(nvrtcProgram program, size_t *size) { return *size = (text).size(), NVRTC_SUCCESS; } \
  nvrtcResult nvrtcGet##name(nvrtcProgram program, char *to) { return memcpy(to, (text).data(), (text).size()), NVRTC_SUCCESS; }
READER(CUBIN, program->image)
READER(ProgramLog, program->log)
READER(PTX, std::string("no PTX"))
