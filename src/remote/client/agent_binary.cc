#include "remote/client/agent_binary.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "platform/io/files.h"
#include "platform/process/shared_library.h"

namespace lamina::remote {
namespace {

// The numbers by which the header of an ELF file names a processor.
enum ElfMachine : uint16_t {
  kElfI386 = 3,
  kElfArm = 40,
  kElfX86 = 62,
  kElfAarch64 = 183,
  kElfRiscV = 243
};

struct Architecture {
  std::string_view uname_prefix;
  std::string_view name;  // Of its build folder.
  ElfMachine elf_machine;
};

constexpr std::array<Architecture, 6> kArchitectures = {{{"x86_64", "x86_64", kElfX86},
                                                         {"aarch64", "aarch64", kElfAarch64},
                                                         {"arm64", "aarch64", kElfAarch64},
                                                         {"arm", "arm", kElfArm},
                                                         {"i686", "i686", kElfI386},
                                                         {"riscv64", "riscv64", kElfRiscV}}};

const Architecture* ArchitectureNamed(std::string_view uname) {
  const auto* found =
      std::find_if(kArchitectures.begin(), kArchitectures.end(),
                   [&](const auto& known) { return uname.starts_with(known.uname_prefix); });
  return found != kArchitectures.end() ? found : nullptr;
}

bool IsProgramFor(const SharedBytes& file, const Architecture& processor) {
  constexpr size_t kMachineOffset = 18;  // For both 32 and 64 bits.
  uint16_t machine = 0;
  if (file.bytes.size() < kMachineOffset + sizeof(machine)) return false;
  std::memcpy(&machine, &file.bytes[kMachineOffset], sizeof(machine));
  return file.text().starts_with("\177ELF") && machine == processor.elf_machine;
}

// Never the working directory: what is found gets run on the device.
std::vector<std::string> AgentSearchFolders() {
  std::vector<std::string> folders;
  for (const auto& file : {platform::OwnLibraryPath(), platform::ProgramPath()}) {
    if (file) folders.push_back(file->substr(0, file->rfind('/')));
  }
  const char* variable = std::getenv("PATH");
  for (std::string_view rest = variable != nullptr ? variable : ""; !rest.empty();) {
    const size_t length = std::min(rest.find(':'), rest.size());
    if (rest[0] == '/') folders.emplace_back(rest.substr(0, length));
    rest.remove_prefix(std::min(length + 1, rest.size()));
  }
  return folders;
}

std::vector<std::string> AgentCandidates(const Architecture& processor, bool is_android) {
  std::vector<std::string_view> builds = {processor.name};
  if (is_android) builds.insert(builds.begin(), "android");
  std::vector<std::string> paths;
  for (const std::string& folder : AgentSearchFolders()) {
    const std::string parent = folder.substr(0, folder.rfind('/'));
    for (const std::string_view build : builds) {
      paths.push_back(fmt::format("{}/lamina-agent-{}", folder, build));
      paths.push_back(fmt::format("{}/{}/bin/lamina-agent", parent, build));
    }
    paths.push_back(folder + "/lamina-agent");
  }
  return paths;
}

}  // namespace

std::optional<std::string> ChosenAgentPath() {
  const char* chosen = std::getenv("LAMINA_AGENT");
  if (chosen == nullptr || *chosen == '\0') return std::nullopt;
  return chosen;
}

std::vector<AgentBinary> FindAgentBinaries(const std::string& processor, bool is_android) {
  const Architecture* known = ArchitectureNamed(processor);
  if (const std::optional<std::string> chosen = ChosenAgentPath()) {
    const AgentBinary agent{*chosen, MapFile(*chosen)};
    if (known != nullptr && !IsProgramFor(agent.file, *known)) {
      ThrowInvalid("LAMINA_AGENT is {}, which is not a program for the device's {} processor",
                   agent.path, processor);
    }
    return {agent};
  }
  std::vector<AgentBinary> agents;
  if (known == nullptr) return agents;
  for (const std::string& candidate : AgentCandidates(*known, is_android)) {
    for (const std::string& path : {candidate, candidate + "-static"}) {
      if (!platform::IsReadable(path)) continue;
      AgentBinary agent{path, MapFile(path)};
      if (IsProgramFor(agent.file, *known)) agents.push_back(std::move(agent));
    }
    if (!agents.empty()) break;
  }
  return agents;
}

void ThrowNoAgentFor(const std::string& processor) {
  const Architecture* known = ArchitectureNamed(processor);
  const bool is_aarch64 = known != nullptr && known->elf_machine == kElfAarch64;
  ThrowDevice("there is no lamina-agent for the device's {} processor: {}", processor,
              is_aarch64
                  ? "run `make agent-aarch64` in Lamina's source tree, and if this lamina is "
                    "not that tree's own, set LAMINA_AGENT to build/aarch64/bin/lamina-agent"
                  : "build one with `cmake -B BUILD -DLAMINA_HOST=OFF --toolchain FILE && "
                    "cmake --build BUILD`, and set LAMINA_AGENT to BUILD/bin/lamina-agent");
}

}  // namespace lamina::remote
