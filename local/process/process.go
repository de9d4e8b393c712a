// Package process builds the project's commands and runs them as children, for the
// demo, the end-to-end tests, the fault campaign and the benchmark.
package process

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"
	"time"
)

// Build compiles one of the module's commands, such as cmd/lakejoin, into dir and returns its path.
// The working directory must be in the module.
func Build(dir, command string) (string, error) {
	program := filepath.Join(dir, path.Base(command))
	// go build links anew each time, which takes seconds. go run keeps the program in its cache, and here has it copied.
	if out, err := exec.Command("go", "run", "-exec", "cp", "github.com/lakejoin/lakejoin/"+command, program).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", command, err, out)
	}
	return program, nil
}

// Process is a running child.
type Process struct {
	Stdout, Stderr Output

	cmd  *exec.Cmd
	done chan struct{}
}

// Start runs program with env as its whole environment, so that it can find no login of the machine's.
func Start(program string, env []string, args ...string) (*Process, error) {
	cmd := exec.Command(program, args...)
	cmd.Env = append([]string{}, env...)
	return StartCommand(cmd)
}

// StartCommand runs cmd and collects its output, where cmd does not send it elsewhere.
func StartCommand(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.Stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.Stderr
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome
		close(p.done)
	}()
	return p, nil
}

// Pid returns the child's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal sends a signal, if the child still runs.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Done is closed when the child has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait returns how the child ended. If ctx ends first it kills the child.
func (p *Process) Wait(ctx context.Context) *os.ProcessState {
	select {
	case <-p.done:
	case <-ctx.Done():
		p.Signal(os.Kill)
		<-p.done
	}
	return p.cmd.ProcessState
}

// Stop ends the child as Cloud Run does: SIGTERM, and a kill 10 s later.
func (p *Process) Stop() *os.ProcessState {
	p.Signal(syscall.SIGTERM)
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return p.Wait(ctx)
}

// Await waits until the child's log matches pattern, and returns the last group of the match.
func (p *Process) Await(ctx context.Context, pattern string) (string, error) {
	wanted := regexp.MustCompile(pattern)
	for ended := false; ; {
		if match := wanted.FindStringSubmatch(p.Stderr.String()); match != nil {
			return match[len(match)-1], nil
		}
		if ended {
			return "", fmt.Errorf("the log never matched %q:\n%s", pattern, p.Stderr.String())
		}
		select {
		case <-p.done:
			ended = true
		case <-ctx.Done():
			ended = true
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// URL waits until a child with --listen or --metrics serves, and returns http://HOST:PORT.
func (p *Process) URL(ctx context.Context) (string, error) {
	address, err := p.Await(ctx, `(?:listening|serving /metrics).*address(?:=|":")([^\s"]+)["\s]`)
	return "http://" + address, err
}

// Output is a buffer that may be read while it is written.
type Output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *Output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(b)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}
