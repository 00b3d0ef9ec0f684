// A libnvrtc.so for the stand-in driver. g++ compiles each source into a library, whose path is the image.
//
// Both go into the folder STAND_IN_KERNELS, where the real NVRTC finds the sources afterwards. HEADERS is the folder of
// this file.

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <fstream>
#include <iterator>
#include <string>

namespace {

struct Program {
    std::string source, image, log;
};

std::string entries(const std::string& source) {
    const std::string before = "__global__ void ";
    std::string lines;
    for (size_t at = 0; (at = source.find(before, at)) != std::string::npos;) {
        at += before.size();
        lines += "\nENTRY(" + source.substr(at, source.find('(', at) - at) + ")";
    }
    return lines + "\n";
}

bool compile(const std::string& draft) {
    const std::string input = draft + ".cpp", log = draft + ".log";
    const char* command[] = {"g++", "-std=c++17", "-O1", "-ffp-contract=off", "-fsigned-char", "-shared", "-fPIC", "-w", "-nostdlib",
                             "-include", HEADERS "/cuda_c.h", "-o", draft.c_str(), input.c_str(), "-lm", nullptr};
    char* environment[] = {strdup((std::string("PATH=") + getenv("PATH")).c_str()), nullptr};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 2, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0666);
    pid_t child;
    int status = 1;
    if (!posix_spawnp(&child, "g++", &actions, nullptr, const_cast<char**>(command), environment)) waitpid(child, &status, 0);
    posix_spawn_file_actions_destroy(&actions);
    free(environment[0]);
    return status == 0;
}

}  // namespace

extern "C" {

int nvrtcVersion(int* major, int* minor) { return *major = 12, *minor = 0, 0; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = 1, 0; }
int nvrtcGetSupportedArchs(int* list) { return *list = 90, 0; }
int nvrtcCreateProgram(Program** program, const char* source, const char*, int, void*, void*) { return *program = new Program{source, "", ""}, 0; }
int nvrtcDestroyProgram(Program** program) { return delete *program, 0; }
int nvrtcGetCUBINSize(Program* program, size_t* size) { return *size = program->image.size() + 1, 0; }
int nvrtcGetCUBIN(Program* program, char* image) { return strcpy(image, program->image.c_str()), 0; }
int nvrtcGetProgramLogSize(Program* program, size_t* size) { return *size = program->log.size() + 1, 0; }
int nvrtcGetProgramLog(Program* program, char* log) { return strcpy(log, program->log.c_str()), 0; }

int nvrtcCompileProgram(Program* program, int count, const char** options) {
    if (std::none_of(options, options + count, [](const char* option) { return strstr(option, "fmad=false"); })) {
        return program->log = "a GPU would fuse multiplications and additions", 6;
    }
    static std::atomic<int> drafts;
    const std::string stem = std::string(getenv("STAND_IN_KERNELS")) + "/" + std::to_string(std::hash<std::string>{}(program->source));
    program->image = stem + ".so";
    if (!access(program->image.c_str(), F_OK)) return 0;
    // Other processes may be compiling the same, so both files appear by a rename.
    const std::string draft = stem + "-" + std::to_string(getpid()) + "-" + std::to_string(drafts++);
    std::ofstream(draft + ".cpp") << program->source << entries(program->source);
    if (!compile(draft)) {
        std::ifstream log(draft + ".log");
        program->log.assign(std::istreambuf_iterator<char>(log), {});
        return 6;
    }
    std::ofstream(draft + ".txt") << program->source;
    return rename((draft + ".txt").c_str(), (stem + ".cu").c_str()) || rename(draft.c_str(), program->image.c_str());
}
}
