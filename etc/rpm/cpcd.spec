# It uses only the macros of rpm itself, so that it builds wherever rpmbuild runs.

%global units cpcd-exporter.service cpcd.socket cpcd.service

Name:           cpcd
Version:        0.2.0
Release:        1%{?dist}
Summary:        CPU performance counter service
License:        MIT
Source0:        cpcd-%{version}.tar.gz

BuildRequires:  clang
BuildRequires:  gcc
BuildRequires:  libpfm-devel
BuildRequires:  meson >= 0.61
BuildRequires:  pkgconfig(inih)
BuildRequires:  pkgconfig(jansson)
BuildRequires:  pkgconfig(libbpf) >= 1.0
BuildRequires:  pkgconfig(libevent)
BuildRequires:  pkgconfig(libprotobuf-c)
BuildRequires:  pkgconfig(libsystemd)
BuildRequires:  pkgconfig(openssl)
BuildRequires:  pkgconfig(zlib)
BuildRequires:  protobuf-c-compiler
BuildRequires:  python3
BuildRequires:  scdoc
Requires(post): systemd
Requires(preun): systemd
Requires(postun): systemd
Recommends:     kmod
Recommends:     libpfm
Recommends:     tar
Recommends:     xz

%description
The cpcd daemon holds a machine's performance counters, shares them among all
who ask, and lets users count their own work without root. Every reading says
how far it can be trusted.

This package has the daemon, the commands cpcctl, cputrack and cpustat, and a
Prometheus exporter with alerting rules and a Grafana dashboard.

%package libs
Summary:        Client libraries of the CPU performance counter service

%description libs
With libcpcd, a program counts CPU events through the cpcd daemon, without
privilege. The library libcpc offers the illumos interface on top of it.

%package devel
Summary:        Development files of the CPU performance counter service
Requires:       cpcd-libs%{?_isa} = %{version}-%{release}

%description devel
The headers, pkg-config files and manual pages of libcpcd and libcpc, and the
definition of the daemon's protocol.

%package -n python3-cpcd
Summary:        Python package of the CPU performance counter service
Requires:       cpcd-libs%{?_isa} = %{version}-%{release}
Requires:       python3

%description -n python3-cpcd
With this package, a Python program counts CPU events through the cpcd daemon,
without privilege, and marks regions for "cpcctl stat --regions".

%prep
%setup -q

%build
%set_build_flags
meson setup build --buildtype=plain --wrap-mode=nodownload -Db_pie=true -Dauto_features=enabled -Dtests=disabled \
    --prefix=%{_prefix} --libdir=%{_libdir} --libexecdir=%{_libexecdir} --sysconfdir=%{_sysconfdir}
meson compile -C build %{?_smp_mflags}

%install
meson install -C build --no-rebuild --destdir %{buildroot}
/usr/bin/python3 client/python/locate.py %{_prefix} %{_libdir} | sed -n 1p >python.files

%post
systemd-sysusers cpcd.conf || :
# The exporter takes counters and shows energy to every local user, so the operator has to turn it on.
if [ "$1" = 1 ]; then
    systemctl --no-reload preset cpcd.socket || :
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi

%preun
if [ "$1" = 0 ]; then
    systemctl --no-reload disable %{units} || :
    if [ -d /run/systemd/system ]; then
        systemctl stop %{units} || :
    fi
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    # Not the socket: it holds new clients while the daemon restarts.
    if [ "$1" != 0 ]; then
        systemctl try-restart cpcd.service cpcd-exporter.service || :
    fi
fi

%post libs -p /sbin/ldconfig

%postun libs -p /sbin/ldconfig

%files
%license LICENSE
%doc README.md docs/*.md
%dir %{_sysconfdir}/cpcd
%config(noreplace) %{_sysconfdir}/cpcd/*.conf
%{_bindir}/cpcctl
%{_bindir}/cpcd
%{_bindir}/cpcd-exporter
%{_libdir}/cpcd/
%{_libexecdir}/cpcd/
%{_prefix}/lib/systemd/system/cpcd*
%{_prefix}/lib/sysusers.d/cpcd.conf
%{_datadir}/bash-completion/
%{_datadir}/zsh/
%dir %{_datadir}/cpcd
%{_datadir}/cpcd/examples/
%{_datadir}/cpcd/grafana/
%{_datadir}/cpcd/prometheus/
%{_datadir}/cpcd/slurm/
%{_mandir}/man[158]/*

%files libs
%license LICENSE
%{_libdir}/libcpc.so.1*
%{_libdir}/libcpcd.so.1*

%files devel
%doc docs/examples
%{_includedir}/*
%{_libdir}/libcpc.so
%{_libdir}/libcpcd.so
%{_libdir}/pkgconfig/*.pc
%dir %{_datadir}/cpcd
%{_datadir}/cpcd/cpcd.proto
%{_mandir}/man3/*

%files -n python3-cpcd -f python.files

%changelog
* Thu Dec 31 2026 The cpcd authors <maintainers@cpcd.invalid> - 0.2.0-1
- First RPM.
