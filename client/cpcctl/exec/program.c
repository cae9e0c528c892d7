#include "client/cpcctl/exec/program.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "client/cpcctl/message.h"

#define DEFAULT_PATH "/bin:/usr/bin"

static bool find_program(const char *name, char *file, size_t size) {
	if (strchr(name, '/'))
		return snprintf(file, size, "%s", name) > 0 && access(file, F_OK) == 0;
	const char *path = getenv("PATH");
	bool exists = false;
	path = path ? path : DEFAULT_PATH;
	for (size_t length; path && *name; path = path[length] ? path + length + 1 : NULL) {
		struct stat status;
		length = strcspn(path, ":");
		snprintf(file, size, "%.*s%s%s", (int)length, path, length ? "/" : "", name);
		if (stat(file, &status) < 0)
			continue;
		if (S_ISREG(status.st_mode) && access(file, X_OK) == 0)
			return true;
		exists = true;
	}
	*file = '\0';
	return exists;
}

static bool read_at(int fd, void *into, size_t size, uint64_t offset) {
	return offset <= INT64_MAX && pread(fd, into, size, (off_t)offset) == (ssize_t)size;
}

static bool read_header(int fd, ElfW(Ehdr) * header) {
	return read_at(fd, header, sizeof(*header), 0) && !memcmp(header->e_ident, ELFMAG, SELFMAG);
}

static bool is_like_us(const ElfW(Ehdr) * header) {
	ElfW(Ehdr) own;
	int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	bool is_alike = !read_header(fd, &own) ||
	                (own.e_ident[EI_CLASS] == header->e_ident[EI_CLASS] && own.e_machine == header->e_machine);
	close_fd(&fd);
	return is_alike;
}

static bool has_interpreter(int fd, const ElfW(Ehdr) * header) {
	ElfW(Phdr) segment;
	for (size_t i = 0;
	     i < header->e_phnum && read_at(fd, &segment, sizeof(segment), header->e_phoff + i * sizeof(segment)); i++)
		if (segment.p_type == PT_INTERP)
			return true;
	return false;
}

static bool is_go(int fd, const ElfW(Ehdr) * header) {
	static const char mark[] = ".go.buildinfo";
	char name[sizeof(mark)];
	ElfW(Shdr) names, section;
	if (!read_at(fd, &names, sizeof(names), header->e_shoff + header->e_shstrndx * sizeof(names)))
		return false;
	for (size_t i = 0;
	     i < header->e_shnum && read_at(fd, &section, sizeof(section), header->e_shoff + i * sizeof(section)); i++)
		if (read_at(fd, name, sizeof(name), names.sh_offset + section.sh_name) && !memcmp(name, mark, sizeof(mark)))
			return true;
	return false;
}

static bool gains_privilege(int fd) {
	struct stat file;
	return fstat(fd, &file) == 0 && ((file.st_mode & S_ISUID && file.st_uid != getuid()) ||
	                                 (file.st_mode & S_ISGID && file.st_gid != getgid()) ||
	                                 (getuid() && fgetxattr(fd, "security.capability", NULL, 0) > 0));
}

static const char *find_obstacle(int fd) {
	ElfW(Ehdr) header;
	if (!read_header(fd, &header))
		return NULL;
	if (!is_like_us(&header))
		return "is built for another architecture";
	if (is_go(fd, &header))
		return "is a Go program, which makes its system calls without libc";
	if (!has_interpreter(fd, &header))
		return "is linked statically";
	return gains_privilege(fd) ? "is set-id or has capabilities, and so ignores a preloaded library" : NULL;
}

bool program_check(const char *name) {
	char file[PATH_MAX];
	if (!find_program(name, file, sizeof(file)))
		return false;
	int fd = open(file, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	const char *obstacle = find_obstacle(fd);
	close_fd(&fd);
	if (obstacle)
		complain(
			"warning: %s %s, so its own perf_event_open calls will not reach cpcd; 'cpcctl stat' can count it from "
			"outside",
			name, obstacle);
	return true;
}
