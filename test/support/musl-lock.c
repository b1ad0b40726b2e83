// Built against musl. Loads the lock's addon with musl's loader, locks a file with it, and holds the lock until its
// input ends. Usage: musl-lock ADDON FILE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>

enum { WRITE_LOCK = 2 };

// Node's own functions are stubs, apart from this one, which the lock calls.
int uv_translate_sys_error(int error) { return -error; }

int main(int count, char **words) {
  void *addon = dlopen(words[1], RTLD_NOW);
  if (!addon) return fprintf(stderr, "%s\n", dlerror()), 2;
  int (*try_lock)(int, uint64_t, size_t, int) = dlsym(addon, "fs_ext_try_lock");
  int result = try_lock(open(words[2], O_RDWR), 0, 0, WRITE_LOCK);
  printf("%d\n", result);
  fflush(stdout);
  while (result == 0 && getchar() != EOF) {}
  return 0;
}
