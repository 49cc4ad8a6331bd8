package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// identityTrigger is the event trigger of auto_setup. It gives a table REPLICA IDENTITY FULL inside the statement that
// makes that necessary. A daemon would come seconds later: by then an update of a new partition may have been logged
// without its old row, and one of a table without a key rejected.
type identityTrigger struct {
	Exists bool
	// MayChange means that our role may create and drop it.
	MayChange bool
}

// Managed services have no superuser, but let these roles make event triggers.
const identityTriggerQuery = `
select exists (select from pg_event_trigger where evtname = $1::name and evtenabled <> 'D'),
	exists (select from pg_roles where rolsuper and rolname = current_user
		or rolname in ('rds_superuser', 'cloudsqlsuperuser', 'azure_pg_admin') and pg_has_role(oid, 'USAGE'))
	and exists (select from pg_namespace where nspname = 'public' and has_schema_privilege(oid, 'CREATE'))`

// identityFunction runs as whoever creates or alters the table, and so owns it. It never makes their statement fail.
// It looks at the statement's tables, the partitions that it has attached, and all those of a table without a key.
const identityFunction = `
DECLARE needy regclass;
BEGIN
  FOR needy IN
    WITH RECURSIVE touched (oid, attached) AS (
      SELECT objid, false FROM pg_event_trigger_ddl_commands() WHERE classid = 'pg_class'::regclass
      UNION SELECT inhrelid, true FROM touched JOIN pg_inherits i ON inhparent = touched.oid WHERE attached OR age(i.xmin) <= 0
        OR NOT EXISTS (SELECT FROM pg_index WHERE indrelid = touched.oid AND indisprimary AND indimmediate))
    SELECT c.oid FROM pg_class c JOIN pg_class root ON root.oid = coalesce(pg_partition_root(c.oid), c.oid)
    WHERE c.oid IN (SELECT oid FROM touched) AND c.relkind = 'r' AND c.relreplident <> 'f' AND (root.relreplident = 'f'
      OR c.relreplident = 'd' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate)
        AND EXISTS (SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE prrelid = root.oid AND pubname = %s))
  LOOP
    BEGIN
      EXECUTE format('ALTER TABLE %%s REPLICA IDENTITY FULL', needy);
    EXCEPTION WHEN OTHERS THEN
      RAISE WARNING 'ecad cannot give %% its replica identity: %%', needy, SQLERRM;
    END;
  END LOOP;
END`

func (s *source) identityTriggerName() string { return s.name + "_replica_identity" }

func (s *source) readIdentityTrigger(ctx context.Context, conn *pgx.Conn) (identityTrigger, error) {
	rows, _ := conn.Query(ctx, identityTriggerQuery, s.identityTriggerName())
	trigger, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[identityTrigger])
	if err != nil {
		return trigger, fmt.Errorf("reading the event triggers: %w", err)
	}
	return trigger, nil
}

// createIdentityTriggerSQL is one transaction. It does not replace a function of that name, which would keep its owner.
func (s *source) createIdentityTriggerSQL() string {
	name := quoteName(s.identityTriggerName())
	return fmt.Sprintf("%s;\nCREATE FUNCTION public.%s() RETURNS event_trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $ecad$%s$ecad$;\n"+
		"CREATE EVENT TRIGGER %[2]s ON ddl_command_end WHEN TAG IN ('CREATE TABLE', 'ALTER TABLE', 'CREATE SCHEMA') EXECUTE FUNCTION public.%[2]s()",
		s.dropIdentityTriggerSQL(), name, fmt.Sprintf(identityFunction, quoteText(s.name)))
}

// dropIdentityTriggerSQL drops the trigger with its function.
func (s *source) dropIdentityTriggerSQL() string {
	return "DROP FUNCTION IF EXISTS public." + quoteName(s.identityTriggerName()) + "() CASCADE"
}

// hasIdentityTrigger reports whether there is one, or will be after Prepare.
func (v *survey) hasIdentityTrigger() bool {
	return v.trigger.Exists && !v.trigger.MayChange || v.trigger.MayChange && v.AutoSetup
}

func (p *preparation) prepareIdentityTrigger(ctx context.Context) {
	switch {
	case !p.trigger.MayChange || p.trigger.Exists == p.AutoSetup:
	case p.AutoSetup:
		p.run(ctx, p.source.createIdentityTriggerSQL())
	default:
		p.run(ctx, p.source.dropIdentityTriggerSQL())
	}
}
