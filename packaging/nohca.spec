# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# rpmbuild -bb nohca.spec, with both sources in its SOURCES directory. The first comes from
# `git archive --prefix=nohca-VERSION/`; the second is that of the installed libibverbs, whose private headers
# the provider needs. Where none is installed yet, name its release: --define 'rdma_core 56.1'.
%{!?rdma_core: %global rdma_core %(rpm -q --qf '%%{VERSION}' libibverbs)}

Name:           nohca
Version:        0.1.0
Release:        1%{?dist}
Summary:        RDMA for people who have no RDMA card
License:        GPL-2.0-only OR BSD-2-Clause
Source0:        nohca-%{version}.tar.gz
Source1:        https://github.com/linux-rdma/rdma-core/releases/download/v%{rdma_core}/rdma-core-%{rdma_core}.tar.gz
ExclusiveArch:  x86_64 aarch64
BuildRequires:  cmake >= 3.25, gcc-c++ >= 12, libstdc++-static, make, pkgconf, python3
BuildRequires:  cli11-devel, json-devel, libdeflate-devel, libnl3-devel, libpcap-devel, libseccomp-devel
BuildRequires:  rdma-core-devel, spdlog-devel, tomlplusplus-devel
Requires:       libnohca = %{version}-%{release}

%description
The nohca program: `nohca run`, the PCIe adapter for QEMU, and the tools that show and disturb a device.

%package -n libnohca
Summary:        The libibverbs provider for nohca
# Releases with one number for the private ABI differ in it.
Requires:       libibverbs = %{rdma_core}

%description -n libnohca
The provider that libibverbs loads for a nohca device.

%package -n libnohca-devel
Summary:        nohca's direct verbs, and its static provider
Requires:       libnohca = %{version}-%{release}, rdma-core-devel

%description -n libnohca-devel
nohcadv.h, and the libraries to link with.

%package dkms
Summary:        The source of nohca's kernel modules
BuildArch:      noarch
Requires:       dkms, gcc-c++, make

%description dkms
DKMS builds nohca.ko and nohca_soft.ko from it, for each kernel.

%prep
%setup -q -b 1

%build
RDMA_CORE=../rdma-core-%{rdma_core} scripts/rdma-core-headers "$PWD/private"
# A static library of LTO objects would tie its users to this compiler.
%global _lto_cflags %{nil}
%{?set_build_flags}
cmake -B objects -DNOHCA_INSTALL=ON -DRDMA_CORE_PRIVATE="$PWD/private" -DCMAKE_INSTALL_PREFIX=%{_prefix} \
    -DCMAKE_INSTALL_LIBDIR=%{_lib}
cmake --build objects %{?_smp_mflags}

%install
for component in nohca-tools libnohca1 libnohca-dev nohca-dkms; do
    DESTDIR=%{buildroot} cmake --install objects --component $component
done

%post dkms
dkms add nohca/%{version} --rpm_safe_upgrade && dkms autoinstall || :

%preun dkms
dkms remove nohca/%{version} --all --rpm_safe_upgrade || :

%files
%{_bindir}/nohca
%{_bindir}/nohca-lab
%{_libdir}/nohca/*.so
%{_datadir}/nohca
%{_datadir}/bash-completion/completions/nohca*
%{_datadir}/doc/nohca-tools
%{_mandir}/man1/nohca*
%{_prefix}/lib/systemd/system/nohca.service
%{_prefix}/lib/udev/rules.d/90-nohca.rules

%files -n libnohca
%{_libdir}/libnohca.so.1
%{_libdir}/libibverbs/*nohca*
/etc/libibverbs.d/nohca.driver

%files -n libnohca-devel
%{_includedir}/infiniband/nohcadv.h
%{_libdir}/nohca/libnohca.a
%{_libdir}/nohca/static-provider
%{_libdir}/libnohca.so

%files dkms
/usr/src/nohca-%{version}
