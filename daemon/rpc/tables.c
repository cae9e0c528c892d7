#include "daemon/rpc/tables.h"

#include "daemon/log.h"

static struct server *server_of(struct job *job) {
	return CONTAINER_OF(job, struct server, table_reading);
}

static void read_tables(struct job *job) {
	catalog_read_tables(server_of(job)->engine->pcbe->catalog);
}

static void take_tables(struct job *job) {
	struct server *server = server_of(job);
	const struct pcbe *pcbe = server->engine->pcbe;
	size_t n_logged = pcbe->n_notes;
	catalog_take_tables(pcbe->catalog);
	for (size_t i = n_logged; i < pcbe->n_notes; i++)
		log_message(LOG_WARNING, "%s; %s", pcbe->notes[i].cause, pcbe->notes[i].fix);
	server->is_reading_tables = false;
	struct connection *connection;
	TAILQ_FOREACH (connection, &server->connections, link) {
		if (connection->awaits_tables) {
			connection->awaits_tables = false;
			connection_end_wait(connection);
		}
	}
}

void tables_start_reading(struct server *server) {
	if (server->is_reading_tables || !catalog_lacks_tables(server->engine->pcbe->catalog))
		return;
	server->is_reading_tables = true;
	server->table_reading = (struct job){.work = read_tables, .finish = take_tables};
	workers_submit(server->engine->workers, &server->table_reading);
}

bool tables_await(struct connection *connection) {
	tables_start_reading(connection->server);
	if ((connection->awaits_tables = connection->server->is_reading_tables))
		connection_begin_wait(connection);
	return connection->awaits_tables;
}
