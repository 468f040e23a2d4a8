#include "cli/command.h"

int main(int argc, char** argv) {
  return lamina::RunCommand({argv + (argc > 0 ? 1 : 0), argv + argc});
}
