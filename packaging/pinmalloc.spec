# `make rpm` builds this, as does `rpmbuild -tb pinmalloc-VERSION.tar.gz`.

# Enterprise Linux 8 has too old a compiler and liburing.
%if 0%{?rhel} == 8
%global toolset gcc-toolset-13
%bcond_with liburing
%else
%bcond_without liburing
%endif

Name:           pinmalloc
Version:        0.1.0
Release:        1%{?dist}
Summary:        A malloc that calls a handler before memory goes back to the kernel
# The owner has not chosen a licence yet.
License:        LicenseRef-Not-Chosen-Yet
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  %{?toolset:%{toolset}-}gcc-c++ make pkgconfig
BuildRequires:  pkgconfig(libibverbs) pkgconfig(libfabric) pkgconfig(jansson) pkgconfig(libdw)
%if %{with liburing}
BuildRequires:  pkgconfig(liburing) >= 2.2
%endif
%{?toolset:BuildRequires: %{toolset}-annobin-plugin-gcc}
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}

%description
pinmalloc replaces malloc for programs that pin memory: MPI libraries, RDMA and
io_uring applications. This package has the command, the module files and a
task prolog for Slurm.

%package libs
Summary:        The libraries of pinmalloc

%description libs
The allocator, the registration cache, and the layers for unchanged programs.
Installing them preloads nothing.

%package devel
Summary:        Headers and archives of pinmalloc
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}
Provides:       %{name}-static = %{version}-%{release}

%description devel
What pkg-config, Autoconf and CMake need to build with pinmalloc, and examples.

%prep
%setup -q

%build
%{?toolset:. /opt/rh/%{toolset}/enable}
%configure --docdir=%{_datadir}/doc/%{name}-devel --with-verbs --without-check \
    %{?with_liburing:--with-liburing}
%make_build

%install
%{?toolset:. /opt/rh/%{toolset}/enable}
%make_install

# The other tests pin memory and trace processes, which build machines seldom allow.
%check
%{?toolset:. /opt/rh/%{toolset}/enable}
make check TESTS=tests/build/library_test.sh

%files
%doc README.md CHANGELOG.md docs
%{_bindir}/pinmalloc
%{_mandir}/man1/pinmalloc.1*
%{_datadir}/modulefiles/pinmalloc
%{_datadir}/modulefiles/pinmalloc-preload
%{_datadir}/pinmalloc

%files libs
%{_libdir}/libpinmalloc*.so.*

%files devel
%{_includedir}/pinmalloc
%{_libdir}/libpinmalloc*.a
%{_libdir}/libpinmalloc*.so
%{_libdir}/cmake/pinmalloc
%{_libdir}/pkgconfig/pinmalloc*.pc
%{_datadir}/aclocal/pinmalloc.m4
%{_datadir}/doc/%{name}-devel
