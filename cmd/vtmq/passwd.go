package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/vtmq/vtmq/internal/access"
)

func newPasswdCommand() *cobra.Command {
	var remove bool
	cmd := &cobra.Command{
		Use:   "passwd FILE USER",
		Short: "Add a user to a password file, change their password or remove them",
		Long: `Add a user to a password file in Mosquitto's format, or change their password.
A missing file is created so that only you can read it.

The password is asked for twice on a terminal, or else read as one line from
standard input. It is stored as an argon2id hash, which Mosquitto reads only from
version 2.1 and only if it was built with argon2.

A running broker picks the change up on SIGHUP.`,
		Example: `  vtmq passwd passwd alice
  vtmq passwd passwd sensor-7 < secret.txt
  vtmq passwd --delete passwd alice`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return errors.New("passwd takes FILE and USER; the password is asked for, or read from standard input")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			edit := setPassword
			if remove {
				edit = deleteUser
			}
			done, err := edit(cmd, args[0], args[1])
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), done, "A running broker picks the change up on SIGHUP.")
			return err
		},
	}
	cmd.Flags().BoolVar(&remove, "delete", false, "remove the user")
	return cmd
}

func deleteUser(_ *cobra.Command, file, user string) (done string, err error) {
	return fmt.Sprintf("Removed %s from %s.", user, file), access.DeleteUser(file, user)
}

func setPassword(cmd *cobra.Command, file, user string) (done string, err error) {
	if err := access.CheckUser(user); err != nil { // before anyone types a password in vain
		return "", err
	}
	password, err := readPassword(cmd)
	if err != nil {
		return "", fmt.Errorf("read the password: %w", err)
	}
	added, err := access.SetPassword(file, user, password)
	if added {
		return fmt.Sprintf("Added %s to %s.", user, file), err
	}
	return fmt.Sprintf("Changed the password of %s in %s.", user, file), err
}

func readPassword(cmd *cobra.Command) ([]byte, error) {
	if in, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(in.Fd())) {
		return askPasswordTwice(cmd.Context(), int(in.Fd()), cmd.ErrOrStderr())
	}
	limited := io.LimitReader(cmd.InOrStdin(), int64(access.MaxCredential+len("\r\n")))
	line, err := bufio.NewReader(limited).ReadBytes('\n')
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r")), nil
}

func askPasswordTwice(ctx context.Context, terminal int, prompts io.Writer) ([]byte, error) {
	first, err := askPassword(ctx, terminal, prompts, "Password: ")
	if err != nil || len(first) == 0 {
		return nil, err
	}
	second, err := askPassword(ctx, terminal, prompts, "Password again: ")
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(first, second) {
		return nil, errors.New("the two entries differ")
	}
	return first, nil
}
