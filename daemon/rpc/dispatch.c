#include "daemon/rpc/dispatch.h"

#include <string.h>

#include "build_config.h"
#include "daemon/rpc/calls/calls.h"
#include "daemon/rpc/tables.h"

static int check_known(const ProtobufCMessage *message, struct refusal *refusal);

static bool is_present(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field) {
	uint32_t which;
	if (!(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF))
		return true;
	memcpy(&which, (const char *)message + field->quantifier_offset, sizeof(which));
	return which == field->id;
}

static int check_field(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                       struct refusal *refusal) {
	const void *member = (const char *)message + field->offset;
	if (field->type == PROTOBUF_C_TYPE_ENUM &&
	    !protobuf_c_enum_descriptor_get_value(field->descriptor, *(const int *)member))
		return refuse(refusal, BAD_CALL, "cpcd %s does not know the value %d of %s.%s; upgrade it", CPCD_VERSION,
		              *(const int *)member, message->descriptor->short_name, field->name);
	if (field->type != PROTOBUF_C_TYPE_MESSAGE)
		return 0;
	size_t n_children = 1;
	if (field->label == PROTOBUF_C_LABEL_REPEATED) {
		memcpy(&n_children, (const char *)message + field->quantifier_offset, sizeof(n_children));
		member = *(const void *const *)member;
	}
	int r = 0;
	for (size_t i = 0; r == 0 && i < n_children; i++) {
		const ProtobufCMessage *child = ((const ProtobufCMessage *const *)member)[i];
		r = child ? check_known(child, refusal) : 0;
	}
	return r;
}

/* Refuses a field or a value that this version lacks. No message can hold its own kind, so the nesting is bounded. */
static int check_known(const ProtobufCMessage *message, struct refusal *refusal) {
	const ProtobufCMessageDescriptor *type = message->descriptor;
	if (message->n_unknown_fields)
		return refuse(refusal, BAD_CALL, "cpcd %s does not know field %u of %s; upgrade it", CPCD_VERSION,
		              message->unknown_fields[0].tag, type->short_name);
	int r = 0;
	for (size_t i = 0; r == 0 && i < type->n_fields; i++)
		r = is_present(message, &type->fields[i]) ? check_field(message, &type->fields[i], refusal) : 0;
	return r;
}

static int greet(struct connection *connection, const Cpcd__Call *call, struct refusal *refusal) {
	if (call->body_case != CPCD__CALL__BODY_HELLO)
		return refuse(refusal, BAD_CALL, "the first call must be hello");
	if (call->hello->version != PROTOCOL_VERSION)
		return refuse(refusal, BAD_VERSION, "cpcd %s speaks version %d of the protocol, not %u; upgrade the older side",
		              CPCD_VERSION, PROTOCOL_VERSION, call->hello->version);
	Cpcd__Welcome welcome = CPCD__WELCOME__INIT;
	char *features[] = {FEATURE_DIRECT, FEATURE_LIFELINE};
	welcome.version = PROTOCOL_VERSION;
	welcome.release = CPCD_VERSION;
	welcome.tick_hz = connection->server->engine->tick_hz;
	welcome.features = features;
	connection->takes_fds = has_feature(call->hello->features, call->hello->n_features, FEATURE_DIRECT);
	/* A descriptor in flight counts against our limit, so one goes only to those who can have others too. */
	int lifeline = connection->server->lifeline_fd;
	bool passes_lifeline = lifeline >= 0 && connection->takes_fds && connection->applicant.grants & GRANT_DIRECT &&
	                       has_feature(call->hello->features, call->hello->n_features, FEATURE_LIFELINE);
	welcome.n_features = passes_lifeline ? 2 : connection->takes_fds;
	connection->has_said_hello = true;
	connection_reply(connection, REPLY(WELCOME, welcome, &welcome), &lifeline, passes_lifeline);
	return 0;
}

static int handle(struct connection *connection, const Cpcd__Call *call, struct refusal *refusal) {
	switch (call->body_case) {
	case CPCD__CALL__BODY__NOT_SET:
		return refuse(refusal, BAD_CALL, "the call asks for nothing; set one field of its body");
	case CPCD__CALL__BODY_HELLO:
		return refuse(refusal, BAD_CALL, "hello comes only once, as the first call");
	case CPCD__CALL__BODY_DESCRIBE:
		/* Its notes tell of broken tables, but are no reason to read them. */
		if (!connection->server->is_reading_tables || !tables_await(connection))
			call_describe(connection);
		return 0;
	case CPCD__CALL__BODY_LIST:
		call_list(connection, call->list);
		return 0;
	case CPCD__CALL__BODY_STATUS:
		return call_status(connection, call->status, refusal);
	case CPCD__CALL__BODY_BIND:
		return call_bind(connection, call->bind, refusal);
	case CPCD__CALL__BODY_OPEN:
		return call_open(connection, call->open, refusal);
	case CPCD__CALL__BODY_LINGER:
		connection->lingers = true;
		connection_reply(connection, REPLY(DONE, done, &(Cpcd__Empty)CPCD__EMPTY__INIT), NULL, 0);
		return 0;
	default:
		return call_on_binding(connection, call, refusal);
	}
}

static void serve_call(struct connection *connection, const uint8_t *encoding, size_t size) {
	struct decode_space *space = &connection->server->decode_space;
	const Cpcd__Call *call = (Cpcd__Call *)framing_decode(&cpcd__call__descriptor, encoding, size, space);
	struct refusal refusal;
	if (!call) {
		refusal_fill(&refusal, CPCD__CODE__BAD_CALL,
		             space->exhausted ? "the call has too many parts; send a smaller one"
		                              : "the message is not a Call of cpcd.proto");
		connection_turn_away(connection, &refusal);
		return;
	}
	connection->call_id = call->id;
	int r = connection->unfinished ? 0 : check_known(&call->base, &refusal);
	if (r < 0 || (connection->has_said_hello ? handle : greet)(connection, call, &refusal) < 0)
		(connection->has_said_hello ? connection_refuse : connection_turn_away)(connection, &refusal);
	if (!connection->unfinished && !connection->awaits_tables)
		connection_drop_call(connection);
}

void dispatch_turn(struct connection *connection) {
	const uint8_t *encoding;
	size_t size;
	if (connection_is_only_held(connection) && connection->server->stops_when_empty)
		connection->held.next = LIST_FIRST(&connection->held.bindings);
	if (connection->held.next) {
		look_at_next_held(connection);
	} else if (connection_is_only_held(connection)) {
		connection->has_new_grants = false;
	} else if (connection->fd < 0 && LIST_EMPTY(&connection->client_bindings)) {
		connection_free(connection);
		return;
	} else if (connection->fd < 0) {
		client_binding_release(LIST_FIRST(&connection->client_bindings));
	} else if (connection->has_new_grants) {
		/* Not before its turn, since a worker may be judging by the old ones. */
		connection->applicant.grants = policy_grants(connection->server->policy, &connection->caller);
		connection->has_new_grants = withdraw_next_binding(connection);
	} else if (!connection->output.bytes && (encoding = connection_peek_call(connection, &size))) {
		serve_call(connection, encoding, size);
	}
	connection_end_turn(connection);
}
