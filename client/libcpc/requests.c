#include "client/libcpc/requests.h"

#include <stdio.h>

#define KNOWN_FLAGS (CPC_OVF_NOTIFY_EMT | CPC_COUNT_MODES | CPC_COUNT_HV | CPC_COUNT_SAMPLE_MODE)
#define CORE_GROUP 1

static void request_clear(struct request *request) {
	for (size_t i = 0; i < request->n_attrs; i++)
		free(request->attrs[i].ca_name);
	free(request->attrs);
	free(request->event);
}

/* A repeated attribute keeps its last value. */
static bool copy_attrs(struct request *copy, const struct request *request) {
	for (const cpc_attr_t *attr = request->attrs; copy->attrs && attr < request->attrs + request->n_attrs; attr++) {
		size_t at = 0;
		while (at < copy->n_attrs && strcmp(copy->attrs[at].ca_name, attr->ca_name) != 0)
			at++;
		if (at == copy->n_attrs && !(copy->attrs[copy->n_attrs++].ca_name = strdup(attr->ca_name)))
			return false;
		copy->attrs[at].ca_val = attr->ca_val;
	}
	return copy->attrs || !request->n_attrs;
}

static int append_copy(struct requests *requests, const struct request *request) {
	struct request copy = *request;
	copy.event = strdup(request->event);
	copy.attrs = request->n_attrs ? calloc(request->n_attrs, sizeof(*copy.attrs)) : NULL;
	copy.n_attrs = 0;
	if (!copy.event || !copy_attrs(&copy, request) || !ARRAY_APPEND(requests->items, requests->n_items)) {
		request_clear(&copy);
		return fault_no_memory();
	}
	requests->items[requests->n_items - 1] = copy;
	return (int)requests->n_items - 1;
}

static int check_attrs(struct request *request, const struct counters *counters, const struct listed_event *listed) {
	const cpc_attr_t *pin = NULL;
	for (size_t i = 0; i < request->n_attrs; i++) {
		const char *name = request->attrs[i].ca_name ? request->attrs[i].ca_name : "";
		if (!counters_have_attribute(counters, name))
			return fault(EINVAL, CPC_INVALID_ATTRIBUTE,
			             "these counters have no attribute '%.64s'; 'cpcctl cputrack -h' lists those they have", name);
		if (strcmp(name, "picnum") == 0)
			pin = &request->attrs[i];
	}
	if (!pin)
		return 0;
	if (pin->ca_val >= counters->bank.n_pics)
		return fault(EINVAL, CPC_INVALID_PICNUM, "there is no counter %" PRIu64 "; they are numbered 0 to %u",
		             pin->ca_val, counters->bank.n_pics - 1);
	request->picnum = (int)pin->ca_val;
	if (listed && !(listed->pics & BIT(request->picnum)))
		return fault(EINVAL, CPC_PIC_NOT_CAPABLE, "counter %d cannot count '%.100s'; counter %u can", request->picnum,
		             request->event, next_bit(listed->pics, 0));
	return 0;
}

int requests_add(struct requests *requests, const struct counters *counters, const char *event, uint64_t preset,
                 uint_t flags, size_t n_attrs, const cpc_attr_t *attrs) {
	uint64_t code;
	const struct listed_event *listed = event ? counters_find_event(counters, event) : NULL;
	if (!listed && !(event && parse_c_integer(event, &code)))
		return fault(EINVAL, CPC_INVALID_EVENT,
		             "'%.100s' is neither a number nor an event that can be counted here; letter case matters, and "
		             "'cpcctl cputrack -h' lists the names",
		             event ? event : "");
	if (n_attrs && !attrs)
		return fault(EINVAL, 0, "the list of %zu attributes is NULL", n_attrs);
	struct request request = {
		(char *)event, preset, flags, NO_PIC, !listed || listed->on_core, (cpc_attr_t *)attrs, n_attrs,
	};
	int r = check_attrs(&request, counters, listed);
	requests->bank = counters->bank;
	return r < 0 ? r : append_copy(requests, &request);
}

int requests_copy(struct requests *copy, const struct requests *requests) {
	*copy = (struct requests){.bank = requests->bank};
	for (size_t i = 0; i < requests->n_items; i++)
		if (append_copy(copy, &requests->items[i]) < 0)
			return -ENOMEM;
	return 0;
}

void requests_clear(struct requests *requests) {
	for (size_t i = 0; i < requests->n_items; i++)
		request_clear(&requests->items[i]);
	free(requests->items);
	*requests = (struct requests){0};
}

static int check_whole(const struct requests *requests) {
	if (!requests->n_items)
		return fault(EINVAL, 0, "the set is empty; add a request to it");
	if (requests->n_items > requests->bank.n_pics)
		return fault(EINVAL, 0, "the set has %zu requests, and there are %u counters; split it", requests->n_items,
		             requests->bank.n_pics);
	uint64_t pinned = 0;
	for (const struct request *request = requests->items; request < requests->items + requests->n_items; request++) {
		if (request->flags & ~(uint_t)KNOWN_FLAGS)
			return fault(EINVAL, CPC_REQ_INVALID_FLAGS, "the flags %#x of '%.100s' have bits outside %#x",
			             request->flags, request->event, KNOWN_FLAGS);
		if (request->flags & CPC_COUNT_HV)
			return fault(EACCES, CPC_HV_NO_ACCESS, "cpcd cannot count in the hypervisor; leave out CPC_COUNT_HV");
		if (request->picnum == NO_PIC)
			continue;
		if (pinned & BIT(request->picnum))
			return fault(EINVAL, 0, "two requests are pinned to counter %d; change one picnum", request->picnum);
		pinned |= BIT(request->picnum);
	}
	return 0;
}

static int translate_attr(struct cpcd_set *set, size_t index, const struct requests *requests, const cpc_attr_t *attr) {
	const char *name = attr->ca_name;
	const struct bank *bank = &requests->bank;
	if (strcmp(name, "picnum") == 0) {
		uint64_t pic = attr->ca_val < bank->n_general ? attr->ca_val : attr->ca_val - bank->n_general + FIXED_PIC_BASE;
		return bank->pins && requests->items[index].on_core ? cpcd_set_attribute(set, index, name, pic) : 0;
	}
	/* Only the kernel may arm an interrupt. */
	if (strcmp(name, "int") == 0)
		return 0;
	if (strcmp(name, "noedge") == 0 && bank->has_edge_flag)
		return cpcd_set_attribute(set, index, "edge", !attr->ca_val);
	if (strcmp(name, "anythr") == 0)
		name = "any";
	static const char *const booleans[] = {"edge", "noedge", "pc", "inv", "any"};
	for (size_t i = 0; i < ARRAY_SIZE(booleans); i++)
		if (strcmp(name, booleans[i]) == 0)
			return cpcd_set_attribute(set, index, name, attr->ca_val != 0);
	return cpcd_set_attribute(set, index, name, attr->ca_val);
}

static int translate_request(struct cpcd_set *set, const struct requests *requests, size_t index) {
	const struct request *request = &requests->items[index];
	char hexadecimal[24];
	uint64_t code = 0;
	bool is_code = parse_c_integer(request->event, &code);
	snprintf(hexadecimal, sizeof(hexadecimal), "0x%" PRIx64, code);
	enum cpcd_mode mode = !(request->flags & CPC_COUNT_SYSTEM) ? CPCD_MODE_USER
	                      : request->flags & CPC_COUNT_USER    ? CPCD_MODE_ALL
	                                                           : CPCD_MODE_KERNEL;
	int r = cpcd_set_add(set, is_code ? hexadecimal : request->event, mode, request->on_core ? CORE_GROUP : 0);
	for (size_t i = 0; i < request->n_attrs && r == 0; i++)
		r = translate_attr(set, index, requests, &request->attrs[i]);
	return r;
}

int requests_to_set(const struct requests *requests, struct cpcd_set **out) {
	int r = check_whole(requests);
	if (r < 0)
		return r;
	struct cpcd_set *set = NULL;
	r = cpcd_set_new_empty(&set);
	for (size_t i = 0; i < requests->n_items && r == 0; i++)
		r = translate_request(set, requests, i);
	if (r < 0) {
		cpcd_set_free(set);
		return fault_from_libcpcd(r);
	}
	*out = set;
	return 0;
}
