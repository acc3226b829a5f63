package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/internal/remote"
)

// addPassword reads one for a request of the user command that would be refused, or change nothing, without it.
func (f *serverFlags) addPassword(cmd *cobra.Command, b *remote.Broker, request *control.Request) error {
	if request.Password != "" || request.Hash != "" || request.Delete != nil && *request.Delete {
		return nil
	}
	// This also finds, before anyone types a password in vain, that the broker takes no users or the caller is no operator.
	_, reply, err := f.run(cmd.Context(), b, control.UsersCommand, control.Request{User: request.User})
	if err != nil {
		return err
	}
	exists := slices.ContainsFunc(reply.Users, func(u control.UserView) bool { return u.User == request.User })
	if exists && (request.Tenant != "" || request.ACL != nil || request.Operator != nil || request.Replace != nil) {
		return nil
	}
	password, err := readPassword(cmd)
	if err == nil {
		err = access.CheckPassword(string(password))
	}
	if err == nil {
		err = request.Set(control.Field{Name: "password"}, []string{string(password)})
	}
	if err != nil {
		return fmt.Errorf("read the password of %s: %w", request.User, err)
	}
	return nil
}

func printUsers(table io.Writer, users []control.UserView) {
	fmt.Fprintln(table, "USER\tTENANT\tOPERATOR\tACL")
	for _, u := range users {
		lines := strings.Join(u.ACL, "; ")
		if u.ACL != nil && lines == "" {
			lines = "only the file's patterns"
		}
		printRow(table, u.User, u.Tenant, yesOrNo[u.Operator], lines)
	}
}
