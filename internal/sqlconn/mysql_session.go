package sqlconn

// MySQLNoLimit is the value that lifts a session's limit on rows.
const MySQLNoLimit = "18446744073709551615"

// MySQLSettings returns the assignments of a SET that every session of ecad's needs. A session starts with what the
// server's defaults and init_connect give it, so the caller adds whatever else its statements depend on.
func MySQLSettings(mariaDB bool) string {
	const common = "NAMES utf8mb4, time_zone = '+00:00', completion_type = 'NO_CHAIN', sql_quote_show_create = 1, sql_auto_is_null = 0, " +
		"sql_buffer_result = 0, sql_select_limit = " + MySQLNoLimit + ", max_join_size = " + MySQLNoLimit
	if mariaDB {
		return common + ", max_statement_time = 0, idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0"
	}
	return common + ", max_execution_time = 0 /*!80030 , show_gipk_in_create_table_and_information_schema = ON */"
}
