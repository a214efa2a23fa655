// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// The HTML page, with its charts as SVG.
#include <cmath>

#include <fmt/format.h>

#include "adapter/values.hpp"
#include "history.hpp"

namespace nohca::cli {
namespace {

constexpr std::array colours{"#0072b2", "#009e73", "#cc79a7", "#56b4e9",
                             "#e69f00", "#7b52ab", "#8c6d31", "#777777"};
constexpr size_t most_listed_qps = 200;

constexpr const char* head = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>nohca report</title>
<style>
:root { color-scheme: light dark }
body { font: 15px/1.4 system-ui, sans-serif; max-width: 60em; margin: 2em auto; padding: 0 1em }
h2 { margin: 1.5em 0 0; border-bottom: 1px solid #8886 }
h3 { margin: 1em 0 0; font-size: 1em }
svg { width: 100% }
text { font-size: 12px; fill: currentColor }
polyline { fill: none; stroke-width: 1.5 }
.grid { stroke: #8884 }
.fault { fill: #e69f0040 }
.error { fill: #d5300090 }
.note { fill: #8888 }
table { border-collapse: collapse; margin: .5em 0 }
th, td { text-align: left; padding: .1em 1.2em .1em 0; vertical-align: top; overflow-wrap: anywhere }
td:first-child { white-space: nowrap }
</style></head><body>
<h1>nohca report</h1>
)";

std::string escaped(const std::string& text) {
    std::string safe;
    for (const char each : text) {
        if (std::string_view("<>&\"'").contains(each))
            safe += fmt::format("&#{};", int{each});
        else
            safe += each;
    }
    return safe;
}

std::string bytes_text(u64 count) {
    return values::rounded(static_cast<double>(count)) + 'B';
}

/// A step of 1, 2 or 5 times a power of ten, of which about `count` reach `most`.
double round_step(double most, double count) {
    const double power = std::pow(10, std::floor(std::log10(most / count)));
    const double digit = most / count / power;
    return power * (digit <= 1 ? 1 : digit <= 2 ? 2 : digit <= 5 ? 5 : 10);
}

struct Curve {
    double rate(size_t point) const {
        const Traffic::Point& before = traffic->points()[point - 1];
        const Traffic::Point& now = traffic->points()[point];
        const u64 bytes = (has_out ? now.out - before.out : 0) + (has_in ? now.in - before.in : 0);
        return 8 * static_cast<double>(bytes) / (now.time - before.time);
    }

    std::string label;
    const Traffic* traffic;
    bool has_out;
    bool has_in;
};

class Page {
public:
    explicit Page(const History& history) : history_(history) {
        add("{}<p>{:.1f} s. Throughput is RDMA payload. Faults are orange, errors red, and a "
            "scenario's steps grey: point at one to read it.</p>\n",
            head, history.end - history.start);
        if (history.adapters.empty())
            add("<p>No nohca adapter has been seen.</p>\n");
        add_marks("Scenario", history.notes);
        for (const auto& [name, adapter] : history.adapters)
            add_adapter(name, adapter);
        add("</body></html>\n");
    }

    const std::string& text() const { return text_; }

private:
    // The plot, within a picture of 900 by 180.
    static constexpr double left = 70;
    static constexpr double right = 880;
    static constexpr double top = 10;
    static constexpr double bottom = 155;

    template <class... Values>
    void add(fmt::format_string<Values...> format, Values&&... given) {
        text_ += fmt::format(format, std::forward<Values>(given)...);
    }

    double duration() const { return std::max(history_.end - history_.start, 0.001); }
    double x_of(double time) const {
        return left + (right - left) * (time - history_.start) / duration();
    }

    void add_adapter(const std::string& name, const History::Adapter& adapter) {
        const Traffic& traffic = adapter.traffic;
        add("<section><h2>{}</h2>\n<p><span style='color:{}'>■</span> out {}, "
            "<span style='color:{}'>■</span> in {}</p>\n",
            escaped(name), colours[0], bytes_text(traffic.total().out), colours[1],
            bytes_text(traffic.total().in));
        add_chart(adapter, {{"out", &traffic, true, false}, {"in", &traffic, false, true}});
        if (!adapter.qps.empty())
            add_qps(adapter);
        add_marks("Faults", adapter.faults);
        add_marks("Errors", adapter.errors);
        if (adapter.marks_left_out != 0)
            add("<p>And {} more faults or errors.</p>\n", adapter.marks_left_out);
        add("</section>\n");
    }

    /// The busiest first, in charts of as many as there are colours.
    void add_qps(const History::Adapter& adapter) {
        std::multimap<u64, const History::Qp*, std::greater<>> ranked;
        for (const auto& [key, qp] : adapter.qps)
            ranked.emplace(qp.traffic.total().out + qp.traffic.total().in, &qp);
        const size_t shown = std::min(ranked.size(), most_listed_qps);
        add("<h3>QPs, both ways together</h3>\n");
        auto next = ranked.begin();
        for (size_t first = 0; first < shown; first += colours.size()) {
            std::vector<Curve> curves;
            std::string rows;
            for (size_t index = first; index < std::min(first + colours.size(), shown); ++index) {
                const History::Qp& qp = *next++->second;
                rows += fmt::format("<tr><td><span style='color:{}'>■</span> {}<td>{}"
                                    "<td class='owner'>{}<td>{}<td>{}\n",
                                    colours[curves.size()], qp.number, escaped(qp.type),
                                    escaped(qp.owner), bytes_text(qp.traffic.total().out),
                                    bytes_text(qp.traffic.total().in));
                curves.push_back({fmt::format("QP {}", qp.number), &qp.traffic, true, true});
            }
            if (first == colours.size())
                add("<details><summary>{} more QPs</summary>\n", ranked.size() - first);
            add_chart(adapter, curves);
            add("<table><tr><th>QP<th>Type<th>Program<th>Out<th>In\n{}</table>\n", rows);
        }
        if (shown < ranked.size())
            add("<p>And {} with less traffic.</p>\n", ranked.size() - shown);
        if (shown > colours.size())
            add("</details>\n");
    }

    void add_chart(const History::Adapter& adapter, const std::vector<Curve>& curves) {
        double peak = 1000;
        for (const Curve& curve : curves) {
            for (size_t point = 1; point < curve.traffic->points().size(); ++point)
                peak = std::max(peak, curve.rate(point));
        }
        const double step = round_step(peak, 4);
        const auto lines = static_cast<u32>(std::ceil(peak / step));
        const auto y_of = [&](double rate) {
            return bottom - (bottom - top) * rate / lines / step;
        };

        add("<svg viewBox='0 0 900 180' role='img' aria-label='Throughput over time'>\n");
        for (u32 line = 0; line <= lines; ++line)
            add("<line class='grid' x1='{0}' x2='{1}' y1='{2:.1f}' y2='{2:.1f}'/><text x='{3}' "
                "y='{2:.1f}' dy='4' text-anchor='end'>{4}b/s</text>\n",
                left, right, y_of(line * step), left - 6, values::rounded(line * step));
        const double tick = round_step(duration(), 10);
        for (u32 count = 0; count * tick <= duration(); ++count)
            add("<text x='{:.1f}' y='172' text-anchor='middle'>{:g} s</text>\n",
                x_of(history_.start + count * tick), count * tick);
        add_bands("note", history_.notes);
        add_bands("fault", adapter.faults);
        add_bands("error", adapter.errors);
        for (size_t index = 0; index < curves.size(); ++index) {
            const Curve& curve = curves[index];
            const std::vector<Traffic::Point>& points = curve.traffic->points();
            add("<polyline stroke='{}' points='", colours[index]);
            for (size_t point = 1; point < points.size(); ++point)
                add("{0:.1f},{2:.1f} {1:.1f},{2:.1f} ", x_of(points[point - 1].time),
                    x_of(points[point].time), y_of(curve.rate(point)));
            add("'><title>{}</title></polyline>\n", curve.label);
        }
        add("</svg>\n");
    }

    void add_bands(const char* kind, const std::vector<History::Mark>& marks) {
        for (const History::Mark& mark : marks)
            add("<rect class='{}' x='{:.1f}' y='{}' width='{:.1f}' height='{}'><title>{}</title>"
                "</rect>\n",
                kind, x_of(mark.from), top, std::max(x_of(mark.until) - x_of(mark.from), 2.0),
                bottom - top, escaped(mark.text));
    }

    void add_marks(const char* title, const std::vector<History::Mark>& marks) {
        if (marks.empty())
            return;
        add("<h3>{}</h3>\n<table>\n", title);
        for (const History::Mark& mark : marks)
            add("<tr><td>{:.1f}{} s<td>{}\n", mark.from - history_.start,
                mark.until > mark.from ? fmt::format(" to {:.1f}", mark.until - history_.start)
                                       : "",
                escaped(mark.text));
        add("</table>\n");
    }

    const History& history_;
    std::string text_;
};

} // namespace

std::string page_of(const History& history) {
    return Page(history).text();
}

} // namespace nohca::cli
