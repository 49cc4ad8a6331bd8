package mysql

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"ecad/replication"
)

const (
	shortRetention   = 24 * time.Hour
	advisedRetention = 7 * 24 * time.Hour
)

// rdsRetention is the setting by which Amazon RDS and Aurora purge the binlog, whatever the server's variables say.
const rdsRetention = "binlog retention hours"

func (in *inspection) retention(ctx context.Context, variables namedRow) error {
	settings, err := in.namedValues(ctx, "CALL mysql.rds_show_configuration()")
	if hours, listed := settings[rdsRetention]; listed {
		in.checkRDSRetention(hours)
		return nil
	}
	// The privilege is checked before the procedure is looked for, so a denial alone does not mean that this is RDS.
	denied := errorCode(err) == gomysql.ER_PROCACCESS_DENIED_ERROR
	absent := errorCode(err) == gomysql.ER_SP_DOES_NOT_EXIST
	onRDS := strings.Contains(variables["basedir"], "/rdsdbbin") || variables["aurora_version"] != ""
	const unknown = "ecad cannot check for how long RDS keeps the binlog, which by default is not at all: "
	switch {
	case err != nil && errorCode(err) == 0:
		return err
	case denied && onRDS:
		grant := in.missingGrant("EXECUTE", "PROCEDURE mysql.rds_show_configuration")
		in.add(replication.Warning, unknown+grant.Cause, grant.Remedy+" or see that it has been set: "+setRDSRetention())
	case onRDS || err != nil && !denied && !absent:
		answer := "no " + rdsRetention
		if err != nil {
			answer = err.Error()
		}
		in.add(replication.Warning, unknown+"mysql.rds_show_configuration gave "+answer, setRDSRetention())
	default:
		in.checkExpiry(variables)
	}
	return nil
}

func setRDSRetention() string {
	return fmt.Sprintf("CALL mysql.rds_set_configuration('%s', %.0f);", rdsRetention, advisedRetention.Hours())
}

func (in *inspection) checkRDSRetention(value string) {
	if hours, _ := strconv.ParseFloat(value, 64); hours <= 0 {
		in.add(replication.Warning, rdsRetention+" is not set, so RDS purges the binlog as soon as it can: if ecad is down or behind for minutes, changes are lost",
			setRDSRetention())
	} else if hours < shortRetention.Hours() {
		in.keptBriefly(rdsRetention, time.Duration(hours)*time.Hour, setRDSRetention())
	}
}

func (in *inspection) checkExpiry(variables namedRow) {
	seconds, _ := strconv.ParseFloat(variables["binlog_expire_logs_seconds"], 64)
	days, _ := strconv.ParseFloat(variables["expire_logs_days"], 64)
	if seconds == 0 {
		seconds = days * 24 * 3600
	}
	if seconds > 0 && seconds < shortRetention.Seconds() && variables["binlog_expire_logs_auto_purge"] != "OFF" {
		in.keptBriefly("binlog_expire_logs_seconds", time.Duration(seconds)*time.Second,
			setStatement(in.mariaDB, "binlog_expire_logs_seconds", fmt.Sprint(int(advisedRetention.Seconds()))))
	}
}

func (in *inspection) keptBriefly(setting string, kept time.Duration, remedy string) {
	in.add(replication.Warning, fmt.Sprintf("%s keeps the binlog for only %s: if ecad is down for longer, changes are lost", setting, kept), remedy)
}
