//go:build unix

package harness

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// PostgresPassword is that of the user vtmq, who owns a Postgres.
const PostgresPassword = "hush-of-the-database"

// A Postgres is a private PostgreSQL server, through any number of restarts.
type Postgres struct {
	// Address is its host:port, and URL has the login and the database too.
	Address, URL string

	t        testing.TB
	bin, dir string
	owner    *syscall.Credential // nil unless the test runs as root, which PostgreSQL refuses
	run      *process
}

// StartPostgres runs a server on a free port until the test ends. It skips the test if PostgreSQL is not installed.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	SkipIfShort(t, "PostgreSQL")
	initdb := "initdb"
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(debian) > 0 {
		initdb = debian[len(debian)-1]
	}
	db := &Postgres{t: t, bin: filepath.Dir(Program(t, initdb))}
	var err error
	db.dir, err = os.MkdirTemp("", "vtmq-postgres") // another user could not enter t.TempDir
	db.must(err)
	t.Cleanup(db.finish)
	if os.Getuid() == 0 {
		nobody, err := user.Lookup("nobody")
		db.must(err)
		id, err := strconv.ParseUint(nobody.Uid, 10, 32)
		db.must(err)
		db.owner = &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}
		db.must(os.Chown(db.dir, int(db.owner.Uid), int(db.owner.Gid)))
	}
	db.WriteFile("password", PostgresPassword)
	if output, err := db.command("initdb", "-D", "data", "-U", "vtmq", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}
	Eventually(t, "a free port", func() bool {
		socket, err := net.Listen("tcp", "127.0.0.1:0")
		db.must(err)
		db.Address = socket.Addr().String()
		db.URL = "postgres://vtmq:" + PostgresPassword + "@" + db.Address + "/postgres"
		socket.Close()
		return db.tryStart()
	})
	return db
}

func (db *Postgres) must(err error) {
	db.t.Helper()
	if err != nil {
		db.t.Fatal(err)
	}
}

// WriteFile makes a file in the server's folder, for the server alone to read, and returns its path.
func (db *Postgres) WriteFile(name, text string) string {
	db.t.Helper()
	path := filepath.Join(db.dir, name)
	db.must(os.WriteFile(path, []byte(text), 0o600))
	if db.owner != nil {
		db.must(os.Chown(path, int(db.owner.Uid), int(db.owner.Gid)))
	}
	return path
}

func (db *Postgres) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(db.bin, program), args...)
	cmd.Dir, cmd.SysProcAttr = db.dir, &syscall.SysProcAttr{Credential: db.owner}
	return cmd
}

// Start runs a killed server again, on the same port.
func (db *Postgres) Start() {
	db.t.Helper()
	// It refuses to start while a process of the last run is left, or another test has the port for a connection.
	Eventually(db.t, "PostgreSQL to start", db.tryStart)
}

func (db *Postgres) tryStart() bool {
	db.t.Helper()
	host, port, _ := net.SplitHostPort(db.Address)
	// A killed process loses nothing that it has written, so a test needs no fsync.
	db.run = startProcess(db.t, db.command("postgres", "-D", "data", "-h", host, "-p", port, "-k", "", "-F", "-B", "16MB", "-c", "dynamic_shared_memory_type=mmap"))
	Eventually(db.t, "PostgreSQL to be ready", func() bool {
		return !db.run.running() || len(db.run.output.linesWith("ready to accept connections")) > 0
	})
	return db.run.running()
}

// Kill is kill -9 of the server and all its processes, each of which leads a process group of its own.
func (db *Postgres) Kill() {
	pid := db.run.cmd.Process.Pid
	_ = db.run.cmd.Process.Signal(syscall.SIGSTOP) // so that it starts no more
	// Only Linux lists them. Elsewhere they end by themselves once the server has gone.
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	for child := range strings.FieldsSeq(string(children)) {
		if id, err := strconv.Atoi(child); err == nil {
			_ = syscall.Kill(id, syscall.SIGKILL) // fails only if it has ended
		}
	}
	db.run.kill()
}

func (db *Postgres) finish() {
	if db.run != nil {
		_ = db.run.cmd.Process.Signal(syscall.SIGQUIT) // unlike a kill, it frees the shared memory
		<-db.run.exited
		if log := db.run.output.String(); db.t.Failed() {
			db.t.Logf("the end of PostgreSQL's log:\n%s", log[max(0, len(log)-2000):])
		}
	}
	os.RemoveAll(db.dir)
}

// Query runs statements, and returns the rows as psql -At prints them.
func (db *Postgres) Query(sql string) (rows []string) {
	db.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	conn, err := pgconn.Connect(ctx, db.URL+"?sslmode=disable")
	db.must(err)
	defer conn.Close(ctx)
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil {
		db.t.Fatalf("%s: %v", sql, err)
	}
	for _, result := range results {
		for _, row := range result.Rows {
			values := make([]string, len(row))
			for i, value := range row {
				values[i] = string(value)
			}
			rows = append(rows, strings.Join(values, "|"))
		}
	}
	return rows
}
