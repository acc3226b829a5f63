# 'goreleaser release --snapshot --clean' builds the archives and Debian packages into dist/.
version: 2
project_name: vtmq

builds:
  - main: ./cmd/vtmq
    env: [CGO_ENABLED=0]
    # 'vtmq version' prints the tag or commit that Go records.
    flags: [-trimpath, -buildvcs=true]
    ldflags: [-s, -w]
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets: [linux_amd64, linux_arm64, linux_arm_7, darwin_amd64, darwin_arm64, windows_amd64]

archives:
  - wrap_in_directory: true
    format_overrides:
      - {goos: windows, formats: [zip]}
    files: [README.md, CHANGELOG.md, config.yaml, docs/*.md, docs/*.png, docs/*.svg, docs/guides/*.md,
      packaging/vtmq.service, packaging/alerts.yaml, packaging/grafana.json]

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    maintainer: The vtmq project
    section: net
    priority: optional
    description: |-
      MQTT broker with a virtual topic layer
      Stored rules rename, reshape, copy, split and move topics while clients
      go on using the names and payloads that they know.
    dependencies: [adduser, init-system-helpers, procps]
    recommends: [ca-certificates]
    contents:
      - {src: packaging/vtmq.service, dst: /lib/systemd/system/vtmq.service}
      - {src: packaging/config.yaml, dst: /etc/vtmq/config.yaml, type: config|noreplace}
      - {src: packaging/alerts.yaml, dst: /usr/share/vtmq/alerts.yaml}
      - {src: packaging/grafana.json, dst: /usr/share/vtmq/grafana.json}
      - {src: config.yaml, dst: /usr/share/doc/vtmq/config.yaml}
      - {src: "*.md", dst: /usr/share/doc/vtmq/}
      - {src: docs/*.md, dst: /usr/share/doc/vtmq/docs/}
      - {src: docs/guides/*.md, dst: /usr/share/doc/vtmq/docs/guides/}
    scripts:
      postinstall: packaging/debian/postinst
      preremove: packaging/debian/prerm
      postremove: packaging/debian/postrm

changelog:
  disable: true # CHANGELOG.md has the upgrade steps
