// A stand-in for libnvidia-ml.so.1, with an H200's answers. Like an old driver it lacks many functions.
//
// STUB_GPUS is the number of cards. STUB_PIDS lists processes, which are dealt out to the cards and
// hold 1 GiB each. If STUB_ODD is set, card 1 is in MIG mode with one slice, card 2 cannot tell its
// memory or its process's, card 3 never answers, and card 0 raises one Xid 31.
// The file STUB_HELD exists while the driver is held. Once the file STUB_UPGRADED has appeared, a process that began before it is refused.
// With -DOLD it has only the first version of the memory call.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, TIMEOUT = 10, MISMATCH = 18, SLICE = 100 };
typedef unsigned long long u64;
typedef struct { unsigned pid; u64 bytes; unsigned instance, compute; } process;

static const u64 total = 150754820096, reserved = 644939776, gib = 1ull << 30;
static int cards, odd, pids[256], pid_count, raised;
// A handle points to its card's index.
static int handles[SLICE + 1];

int nvmlShutdown(void) { return getenv("STUB_HELD") && unlink(getenv("STUB_HELD")), SUCCESS; }

int nvmlInit_v2(void) {
  static int version = -1;
  int installed = getenv("STUB_UPGRADED") && access(getenv("STUB_UPGRADED"), F_OK) == 0;
  if (version >= 0 && version != installed) return MISMATCH;
  version = installed;
  if (getenv("STUB_HELD")) close(creat(getenv("STUB_HELD"), 0600));
  pid_count = 0;
  cards = atoi(getenv("STUB_GPUS"));
  odd = getenv("STUB_ODD") != NULL;
  for (char *text = getenv("STUB_PIDS"); text && *text && pid_count < 256;) pids[pid_count++] = strtol(text, &text, 10);
  for (int i = 0; i <= SLICE; i++) handles[i] = i;
  return SUCCESS;
}

const char *nvmlErrorString(int code) { return code == NOT_SUPPORTED ? "Not Supported" : "Unknown Error"; }
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = cards, SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, int **handle) { return *handle = &handles[index], SUCCESS; }
int nvmlDeviceGetUUID(int *card, char *text, unsigned size) { return snprintf(text, size, "GPU-%d", *card), SUCCESS; }
int nvmlDeviceGetName(int *card, char *text, unsigned size) { return snprintf(text, size, "NVIDIA H200"), SUCCESS; }
int nvmlDeviceGetPowerUsage(int *card, unsigned *milliwatts) { return *milliwatts = 125602, SUCCESS; }
int nvmlDeviceGetTemperature(int *card, int sensor, unsigned *celsius) { return NOT_SUPPORTED; }
int nvmlDeviceGetMigMode(int *card, unsigned *now, unsigned *pending) { return *now = *pending = odd && *card == 1, SUCCESS; }
int nvmlDeviceGetMaxMigDeviceCount(int *card, unsigned *count) { return *count = 7, SUCCESS; }
int nvmlDeviceGetMigDeviceHandleByIndex(int *card, unsigned i, int **slice) { return *slice = &handles[SLICE], i == 2 ? SUCCESS : NOT_FOUND; }

int nvmlDeviceGetUtilizationRates(int *card, unsigned *rates) {
  while (odd && *card == 3) pause();
  return rates[0] = 50, odd && *card == 1 ? NOT_SUPPORTED : SUCCESS;
}

static unsigned processes_of(int *card, process *list, unsigned room) {
  unsigned n = 0;
  for (int i = *card == SLICE ? 1 : *card; i < pid_count; i += cards, n++)
    if (n < room) list[n] = (process){pids[i], odd && *card == 2 ? ~0ull : gib, ~0u, ~0u};
  return n;
}

int nvmlDeviceGetComputeRunningProcesses_v3(int *card, unsigned *count, process *list) {
  unsigned room = *count;
  *count = processes_of(card, list, room);
  return *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}

// The same processes again, which must not count twice.
int nvmlDeviceGetMPSComputeRunningProcesses_v3(int *card, unsigned *count, process *list) {
  return odd ? nvmlDeviceGetComputeRunningProcesses_v3(card, count, list) : (*count = 0, SUCCESS);
}

// The agent looks for these names, and its binding calls the newest version.
int nvmlDeviceGetComputeRunningProcesses(void) { abort(); }
int nvmlDeviceGetMPSComputeRunningProcesses(void) { abort(); }

int nvmlDeviceGetMemoryInfo(int *card, u64 *memory) {
  memory[0] = total, memory[2] = reserved + gib * processes_of(card, NULL, 0), memory[1] = total - memory[2];
  return odd && *card == 2 ? NOT_SUPPORTED : SUCCESS;
}

#ifndef OLD
int nvmlDeviceGetMemoryInfo_v2(int *card, u64 *memory) {
  memory[1] = total, memory[2] = reserved, memory[4] = gib * processes_of(card, NULL, 0), memory[3] = total - reserved - memory[4];
  return odd && *card == 2 ? NOT_SUPPORTED : SUCCESS;
}

int nvmlEventSetCreate(int **set) { return *set = calloc(1, sizeof(int)), SUCCESS; }
int nvmlDeviceRegisterEvents(int *card, u64 kinds, int *set) { return *set = *card, SUCCESS; }

int nvmlEventSetWait_v2(int *set, u64 *event, unsigned timeout) {
  if (!odd || *set != 0 || raised++) return TIMEOUT;
  event[0] = (u64)&handles[0], event[1] = 8, event[2] = 31;
  return SUCCESS;
}
#endif
