package commands

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

var _ = register(Spec{Name: "role", Arity: 1, Flags: NoScript | Loading | Stale | Fast | keyless, ACL: aclAdmin | aclDangerous,
	Summary: "Say whether the server is a primary or a replica, and of which others.", Session: roleCommand})

func roleCommand(s *Session, _ Args, out *Reply) error {
	srv := s.server
	if link := srv.replica.link.Load(); link != nil {
		state, offset := link.read().state, int64(-1)
		if state == linkConnected {
			offset = srv.store.Offset()
		}
		out.Array(5)
		out.BulkString("slave")
		out.BulkString(link.addr.Host)
		out.Int(link.addr.Port)
		out.BulkString(state)
		out.Int(offset)
		return nil
	}
	online := slices.DeleteFunc(srv.primary.list(), func(r replicaInfo) bool { return r.state != "online" })
	out.Array(3)
	out.BulkString("master")
	out.Int(srv.store.Offset())
	out.Array(len(online))
	for _, r := range online {
		out.Array(3)
		out.BulkString(r.ip)
		out.BulkString(strconv.FormatInt(r.port, 10))
		out.BulkString(strconv.FormatInt(r.ackedOffset, 10))
	}
	return nil
}

func infoReplication(srv *Server, r *infoReport) {
	conf, offset := srv.settings.Values(), srv.store.Offset()
	if link := srv.replica.link.Load(); link == nil {
		r.text("role", "master")
	} else {
		r.text("role", "slave")
		link.report(r, offset)
		r.number("slave_priority", conf.Replica.Priority)
		r.number("slave_read_only", 1)
		r.number("replica_announced", int64(countTrue(conf.Replica.Announced)))
	}
	replicas := srv.primary.list()
	r.number("connected_slaves", int64(len(replicas)))
	if conf.Primary.MinReplicas > 0 && conf.Primary.MaxLagSeconds > 0 {
		r.number("min_slaves_good_slaves", srv.primary.goodReplicas(conf))
	}
	for i, other := range replicas {
		r.text("slave"+strconv.Itoa(i), fmt.Sprintf("ip=%s,port=%d,state=%s,offset=%d,lag=%d", other.ip, other.port, other.state, other.ackedOffset, other.lag/time.Second))
	}
	r.text("master_failover_state", srv.replica.failoverState())
	lineage, formerID, formerEnd := srv.store.Lineage(), strings.Repeat("0", 40), int64(-1)
	if len(lineage.Ancestors) > 0 {
		formerID, formerEnd = lineage.Ancestors[0].ID, lineage.Ancestors[0].Offset+1
	}
	r.text("master_replid", lineage.ID)
	r.text("master_replid2", formerID)
	r.number("master_repl_offset", offset)
	r.number("second_repl_offset", formerEnd)
	start := min(srv.store.JournalStart(), offset)
	r.number("repl_backlog_active", 1)
	r.number("repl_backlog_size", conf.Primary.BacklogBytes)
	r.number("repl_backlog_first_byte_offset", start+1)
	r.number("repl_backlog_histlen", offset-start)
}

func (l *primaryLink) report(r *infoReport, offset int64) {
	status := l.read()
	up, word, silence, waiting, sinceChange := status.state == linkConnected, "down", int64(-1), int64(0), int64(-1)
	if up {
		word, silence, waiting = "up", int64(status.conn.Silence()/time.Second), status.conn.Waiting()
	}
	if !status.changed.IsZero() {
		sinceChange = int64(time.Since(status.changed) / time.Second)
	}
	r.text("master_host", l.addr.Host)
	r.number("master_port", l.addr.Port)
	r.text("master_link_status", word)
	r.number("master_last_io_seconds_ago", silence)
	r.number("master_sync_in_progress", int64(countTrue(status.state == linkSyncing)))
	r.number("slave_read_repl_offset", offset+waiting)
	r.number("slave_repl_offset", offset)
	r.number("master_current_sync_attempts", status.attempts)
	r.number("master_total_sync_attempts", status.totalTries)
	if status.state == linkSyncing {
		total, read, percent, silence := int64(0), int64(0), 0.0, status.conn.Silence()
		if p := status.payload; p != nil {
			if total, read, silence = p.Size, p.Progress(), p.Silence(); total > 0 {
				percent = 100 * float64(read) / float64(total)
			}
		}
		r.number("master_sync_total_bytes", total)
		r.number("master_sync_read_bytes", read)
		r.number("master_sync_left_bytes", total-read)
		r.text("master_sync_perc", fmt.Sprintf("%.2f", percent))
		r.number("master_sync_last_io_seconds_ago", int64(silence/time.Second))
	}
	down := int64(status.downBefore / time.Second)
	if up {
		r.number("master_link_up_since_seconds", sinceChange)
	} else {
		r.number("master_link_down_since_seconds", sinceChange)
		down += max(sinceChange, 0)
	}
	r.number("total_disconnect_time_sec", down)
	r.number("master_link_stopped", int64(countTrue(status.halted)))
	if status.failure != nil {
		r.text("master_link_error", status.failure.Error())
	}
}
