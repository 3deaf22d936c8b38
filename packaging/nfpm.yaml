# "make package" fills dist/deb and sets the variables.
name: cairn
version: ${VERSION}
arch: ${ARCH}
section: database
maintainer: Cairn maintainers
description: |
  Redis server for data larger than memory
  Cairn speaks Redis's protocol and reads its redis.conf, RDB and AOF files.
  It keeps the data on disk, and the part that is in use in a fixed amount of RAM.
depends:
  - libc6
  - passwd
contents:
  - src: dist/deb/usr
    dst: /usr
    type: tree
  - src: packaging/cairn.conf
    dst: /etc/cairn/cairn.conf
    type: config|noreplace
    file_info:
      mode: 0640
scripts:
  postinstall: packaging/postinst
  preremove: packaging/prerm
