/*
 * An i386 program that needs no 32-bit libc. It opens its argument and reads 1 MiB in 16 calls,
 * by read, readv and pread64, whose numbers and argument layouts all differ from x86-64's.
 */

enum {
	EXIT = 1,
	READ = 3,
	OPEN = 5,
	READV = 145,
	PREAD64 = 180,
	CHUNK = 64 << 10
};

static char buffer[CHUNK];

static long call(long number, long a, long b, long c, long d)
{
	__asm__ volatile("int $0x80"
			 : "+a"(number)
			 : "b"(a), "c"(b), "d"(c), "S"(d), "D"(0)
			 : "memory");
	return number;
}

void run(long *stack)
{
	long halves[] = {(long)buffer, CHUNK / 2, (long)buffer, CHUNK / 2};
	long fd = call(OPEN, stack[2], 0, 0, 0);
	long total = 0;
	for (int i = 0; i < 4; i++) {
		total += call(READ, fd, (long)buffer, CHUNK, 0);
		total += call(READV, fd, (long)halves, 2, 0);
	}
	for (int i = 8; i < 16; i++)
		total += call(PREAD64, fd, (long)buffer, CHUNK, i * CHUNK);
	call(EXIT, total != 16 * CHUNK, 0, 0, 0);
}

__asm__(".globl _start; _start: push %esp; call run");
