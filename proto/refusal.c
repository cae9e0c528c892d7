#include "proto/refusal.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int refusal_errno(Cpcd__Code code) {
	switch (code) {
	case CPCD__CODE__INVALID_EVENT:
		return -ENOENT;
	case CPCD__CODE__RESOURCE_UNAVAIL:
	case CPCD__CODE__CONFLICTING_REQS:
		return -ENOSPC;
	case CPCD__CODE__ATTR_REQUIRES_PRIVILEGE:
	case CPCD__CODE__HV_NO_ACCESS:
	case CPCD__CODE__DENIED:
		return -EACCES;
	case CPCD__CODE__BAD_CALL:
		return -EPROTO;
	case CPCD__CODE__BAD_VERSION:
		return -EPROTONOSUPPORT;
	case CPCD__CODE__OVER_QUOTA:
		return -EDQUOT;
	case CPCD__CODE__NO_SUCH_TARGET:
		return -ESRCH;
	case CPCD__CODE__NO_SUCH_BINDING:
		return -EBADF;
	case CPCD__CODE__NOT_SUPPORTED:
		return -ENOTSUP;
	case CPCD__CODE__DEVICE_FAULT:
		return -EIO;
	case CPCD__CODE__OUT_OF_RESOURCES:
		return -ENOMEM;
	default:
		return -EINVAL;
	}
}

void refusal_code_name(Cpcd__Code code, char *name, size_t size) {
	const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(&cpcd__code__descriptor, (int)code);
	snprintf(name, size, "%s", value ? value->name : "unknown");
	for (char *c = name; *c; c++)
		*c = (char)(*c == '_' ? '-' : *c | 0x20);
}

void refusal_fill(struct refusal *refusal, Cpcd__Code code, const char *format, ...) {
	char text[sizeof(refusal->text)];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	make_printable(text);
	memcpy(refusal->text, text, strlen(text) + 1);
	refusal->code = code;
	refusal->request = -1;
}
