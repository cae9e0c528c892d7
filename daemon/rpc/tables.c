#include "daemon/rpc/tables.h"

#include <string.h>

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

static void drop_table_notes(struct pcbe *pcbe) {
	size_t n_kept = 0;
	for (size_t i = 0; i < pcbe->n_notes; i++)
		if (strcmp(pcbe->notes[i].topic, "event-table") != 0)
			pcbe->notes[n_kept++] = pcbe->notes[i];
	pcbe->n_notes = n_kept;
}

/* Those who wait go on waiting, since what was read may be of the earlier files. */
static void read_again(struct job *job) {
	struct server *server = server_of(job);
	catalog_take_tables(server->engine->pcbe->catalog);
	server->is_reading_tables = false;
	tables_reload(server);
}

void tables_reload(struct server *server) {
	if (server->is_reading_tables) {
		server->table_reading.finish = read_again;
		return;
	}
	/* The notes on tables change with the catalogue, which is const to the engine just as they are. */
	drop_table_notes((struct pcbe *)server->engine->pcbe);
	catalog_forget_tables(server->engine->pcbe->catalog);
	tables_start_reading(server);
}

bool tables_await(struct connection *connection) {
	tables_start_reading(connection->server);
	if ((connection->awaits_tables = connection->server->is_reading_tables))
		connection_begin_wait(connection);
	return connection->awaits_tables;
}
