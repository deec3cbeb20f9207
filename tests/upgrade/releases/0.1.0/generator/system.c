/* The only program in the fixture images. It uses no C library, so that an image is a few KB. Linux on amd64.
 *
 *   system vote INDEX ITEMS PREDICTIONS   predict word INDEX (0-9) of each item's text as its label
 *   system count TRUTH PREDICTIONS RESULT write the number of equal bytes as the TIRA measure "Hits"
 *   system crash                          exit with status 3
 */
enum { READ = 0, WRITE = 1, OPEN = 2, EXIT = 60, CREATE_FOR_WRITING = 01101, BUFFER_SIZE = 1 << 16 };

static char first[BUFFER_SIZE], second[BUFFER_SIZE];

static long call_kernel(long number, long a, long b, long c) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return number;
}

static void read_file(const char *path, char *buffer) {
    if (call_kernel(READ, call_kernel(OPEN, (long)path, 0, 0), (long)buffer, BUFFER_SIZE - 1) < 0)
        call_kernel(EXIT, 1, 0, 0);
}

/* Return the position after the first occurrence of `needle` in `text`, or 0 if there is none. */
static const char *skip_past(const char *text, const char *needle) {
    for (; *text; text++) {
        long length = 0;
        while (needle[length] && text[length] == needle[length]) length++;
        if (!needle[length]) return text + length;
    }
    return 0;
}

static void write_until(long descriptor, const char *text, char terminator) {
    long length = 0;
    while (text[length] != terminator) length++;
    call_kernel(WRITE, descriptor, (long)text, length);
}

static void write_votes(long descriptor, const char *items, int word_index) {
    while ((items = skip_past(items, "\"id\": \""))) {
        write_until(descriptor, "{\"id\": \"", 0);
        write_until(descriptor, items, '"');
        items = skip_past(items, "\"text\": \"");
        for (int index = 0; index < word_index; index++) items = skip_past(items, " ");
        write_until(descriptor, "\", \"label\": \"", 0);
        write_until(descriptor, items, ' ');
        write_until(descriptor, "\"}\n", 0);
    }
}

static void write_hit_count(long descriptor, const char *truth, const char *predictions) {
    char digit[] = "0";
    for (; *truth; truth++, predictions++) digit[0] += *truth == *predictions;
    write_until(descriptor, "measure { key: \"Hits\" value: \"", 0);
    write_until(descriptor, digit, 0);
    write_until(descriptor, "\" }\n", 0);
}

void run_program(long *stack) {
    char **argv = (char **)(stack + 1);
    if (stack[0] != 5) call_kernel(EXIT, 3, 0, 0);
    long output = call_kernel(OPEN, (long)argv[4], CREATE_FOR_WRITING, 0644);
    read_file(argv[3], second);
    if (argv[1][0] == 'v') {
        write_votes(output, second, argv[2][0] - '0');
    } else {
        read_file(argv[2], first);
        write_hit_count(output, first, second);
    }
    write_until(1, "Wrote the output.\n", 0);
    call_kernel(EXIT, 0, 0, 0);
}

__asm__(".globl _start\n_start: mov %rsp, %rdi\n call run_program");
