package main

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/vtmq/vtmq"
)

const defaultConfigFile = "config.yaml"

// configFlags choose the config file, and override some of its values.
type configFlags struct {
	file, http, data string
	listen           []string
}

func (f *configFlags) addFile(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.file, "config", "", "config `FILE` (default ./"+defaultConfigFile+", if there is one)")
}

func (f *configFlags) addStorage(cmd *cobra.Command) {
	f.addFile(cmd)
	cmd.Flags().StringVar(&f.data, "data", "", "`DIR` of the store (default data)")
}

func (f *configFlags) addAll(cmd *cobra.Command) {
	f.addStorage(cmd)
	cmd.Flags().StringArrayVar(&f.listen, "listen", nil, "MQTT `ADDR`: host:port, or an mqtt, mqtts, ws or wss URL; repeat it for several (default 127.0.0.1:1883)")
	cmd.Flags().StringVar(&f.http, "http", "", "`ADDR` for the console, /api, /metrics and /healthz, or off (default 127.0.0.1:8183)")
}

func (f *configFlags) read() (c *vtmq.Options, err error) {
	if f.file != "" {
		c, err = vtmq.ReadOptions(f.file)
	} else if c, err = vtmq.ReadOptions(defaultConfigFile); errors.Is(err, fs.ErrNotExist) {
		c, err = vtmq.DefaultOptions(), nil
	}
	if err != nil {
		return nil, err
	}
	return c, f.override(c)
}

func (f *configFlags) override(c *vtmq.Options) error {
	if len(f.listen) > 0 {
		if err := c.Listen(f.listen); err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
	}
	if f.http != "" {
		if err := c.SetHTTP(f.http); err != nil {
			return fmt.Errorf("--http: %w", err)
		}
	}
	if f.data != "" {
		c.Storage.Dir = f.data
	}
	return nil
}
